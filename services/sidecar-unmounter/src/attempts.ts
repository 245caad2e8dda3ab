import { callPod, exec, type Kube } from '@podtender/kube';
import { judge, podKey, type PodIdentity, type Stop, type StopLease, type Verdict } from '@podtender/sidecars';

interface Attempt {
  pod: PodIdentity;
  number: number;
  verdict?: Verdict;
  endedAt?: number;
}

/** The stop commands that this replica has started. They run outside the work queue, so one that hangs holds no slot. */
export class Attempts {
  readonly #byContainer = new Map<string, Attempt>();

  constructor(
    private readonly kube: Kube,
    private readonly onEnded: (pod: PodIdentity) => void,
  ) {}

  get size(): number {
    return this.#byContainer.size;
  }

  on(containerID: string): Attempt | undefined {
    return this.#byContainer.get(containerID);
  }

  start({ pod, container, containerID, attempts }: StopLease, stop: Stop, timeoutMs: number): void {
    const target = { namespace: pod.namespace, pod: pod.name, timeoutMs };
    const attempt: Attempt = { pod, number: attempts };
    const running =
      'command' in stop
        ? exec(this.kube, { ...target, container, command: stop.command })
        : callPod(this.kube, { ...target, ...stop.request });
    void running.then((result) => {
      attempt.verdict = judge(result, stop, timeoutMs);
      attempt.endedAt = Date.now();
      this.onEnded(pod);
    });
    this.#byContainer.set(containerID, attempt);
  }

  forget(containerID: string): void {
    this.#byContainer.delete(containerID);
  }

  /** Forgets a pod's attempts that none of these leases describes: another replica has released or taken theirs. */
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
