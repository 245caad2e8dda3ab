import { messageOf, sleep } from '@podtender/async';
import { callPod, exec, type CallResult, type ExecResult, type Kube } from '@podtender/kube';
import {
  judge,
  judgeDrain,
  podKey,
  type StopSequence,
  type PodIdentity,
  type Stop,
  type StopLease,
  type Verdict,
} from '@podtender/sidecars';

interface Attempt {
  pod: PodIdentity;
  number: number;
  hookDone?: boolean | undefined;
  /** How long the drain and the hook took. Undefined if the attempt did not get past the drain. */
  preludeMs?: number;
  verdict?: Verdict;
  endedAt?: number;
}

interface Order {
  stopSequence: StopSequence;
  stop: Stop;
  /** How long until the rule's next action is due. */
  untilEscalationMs: number;
  /** Reads the pod again, since exec finds it by name alone and a drain or a hook may take long. */
  stillDue: () => Promise<boolean>;
}

/** The stop commands that this replica has started. They run outside the work queue, so one that hangs holds no slot. */
export class Attempts {
  readonly #byContainer = new Map<string, Attempt>();

  constructor(
    private readonly kube: Kube,
    /** The longest that any one command is waited for. */
    private readonly timeoutMs: number,
    private readonly onEnded: (pod: PodIdentity) => void,
  ) {}

  get size(): number {
    return this.#byContainer.size;
  }

  on(containerID: string): Attempt | undefined {
    return this.#byContainer.get(containerID);
  }

  start(lease: StopLease, order: Order): void {
    const attempt: Attempt = { pod: lease.pod, number: lease.attempts, hookDone: lease.hookDone };
    void this.#carryOut(lease, order, attempt)
      .catch((error: unknown): Verdict => ({ accepted: false, why: messageOf(error) }))
      .then((verdict) => {
        attempt.verdict = verdict;
        attempt.endedAt = Date.now();
        this.onEnded(lease.pod);
      });
    this.#byContainer.set(lease.containerID, attempt);
  }

  async #carryOut(
    lease: StopLease,
    { stopSequence, stop, untilEscalationMs, stillDue }: Order,
    attempt: Attempt,
  ): Promise<Verdict> {
    const { drain } = stopSequence;
    const began = Date.now();
    const hook = attempt.hookDone ? undefined : stopSequence.hook;
    if (drain) {
      const verdict = judgeDrain(await this.#run(lease, drain, this.timeoutMs), drain, this.timeoutMs);
      if (!verdict.accepted || !(await stillDue())) return verdict;
    }
    attempt.preludeMs = Date.now() - began;
    if (hook) {
      const ms = Math.min(hook.ms, this.timeoutMs);
      await (hook.stop ? this.#run(lease, hook.stop, ms) : sleep(ms));
      Object.assign(attempt, { hookDone: true, preludeMs: Date.now() - began });
      if (!(await stillDue())) return { accepted: true };
    }
    const ms = Math.min(untilEscalationMs, this.timeoutMs);
    return judge(await this.#run(lease, stop, ms), stop, ms);
  }

  #run({ pod, container }: StopLease, stop: Stop, timeoutMs: number): Promise<ExecResult | CallResult> {
    const target = { namespace: pod.namespace, pod: pod.name, timeoutMs };
    return 'command' in stop
      ? exec(this.kube, { ...target, container, command: stop.command })
      : callPod(this.kube, { ...target, ...stop.request });
  }

  forget(containerID: string): void {
    this.#byContainer.delete(containerID);
  }

  /** Forgets a pod's attempts that match none of these leases, because another replica released or took over theirs. */
  keepOnly(pod: PodIdentity, leases: StopLease[]): void {
    for (const [containerID, attempt] of this.#byContainer) {
      const leased = leases.some((lease) => lease.containerID === containerID && lease.attempts === attempt.number);
      if (podKey(attempt.pod) === podKey(pod) && !leased) this.forget(containerID);
    }
  }

  /** The pods that have an attempt whose verdict is not recorded yet. */
  pods(): PodIdentity[] {
    return [...new Map([...this.#byContainer.values()].map(({ pod }) => [podKey(pod), pod])).values()];
  }
}
