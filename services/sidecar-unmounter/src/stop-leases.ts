import { hash } from 'node:crypto';
import {
  LEASES,
  leaseSchema,
  listAll,
  microTime,
  pathOf,
  unless,
  writeLease,
  type Kube,
  type Lease,
} from '@podtender/kube';
import { podKey, stopRecordSchema, type PodIdentity, type StopLease } from '@podtender/sidecars';

const POD_LABEL = 'podtender.io/sidecar-of';
const RECORD_ANNOTATION = 'podtender.io/sidecar-stop';

function stopLeaseOf({ metadata }: Lease): StopLease | undefined {
  try {
    const record = stopRecordSchema.parse(JSON.parse(metadata.annotations?.[RECORD_ANNOTATION] ?? ''));
    return { ...record, resourceVersion: metadata.resourceVersion };
  } catch {
    return undefined;
  }
}

function leaseName({ pod, containerID }: StopLease): string {
  return `podtender-stop-${hash('sha256', `${pod.uid} ${containerID}`).slice(0, 24)}`;
}

/**
 * Stores stop leases as Leases in podtender's own namespace. There they survive a wiped bus, cannot be forged by a
 * pod's owner, and need no permission to change pods.
 */
export class StopLeases {
  constructor(
    private readonly kube: Kube,
    private readonly namespace: string,
    private readonly holder: string,
  ) {}

  async of(pod: PodIdentity, signal: AbortSignal): Promise<StopLease[]> {
    const leases = await this.#list(`${POD_LABEL}=${pod.uid}`, signal);
    // A forged message could pair a real uid with another name, and so have a live lease released.
    return leases.filter((lease) => podKey(lease.pod) === podKey(pod));
  }

  all(signal: AbortSignal): Promise<StopLease[]> {
    return this.#list(POD_LABEL, signal);
  }

  /** Undefined when another replica wrote first. */
  async write(lease: StopLease): Promise<StopLease | undefined> {
    const { resourceVersion, ...record } = lease;
    const now = Date.now();
    const written = await writeLease(this.kube, {
      metadata: {
        name: leaseName(lease),
        namespace: this.namespace,
        resourceVersion,
        labels: { [POD_LABEL]: lease.pod.uid },
        annotations: { [RECORD_ANNOTATION]: JSON.stringify(record) },
      },
      spec: {
        holderIdentity: this.holder,
        renewTime: microTime(now),
        leaseDurationSeconds: Math.max(1, Math.ceil((lease.heldUntil - now) / 1000)),
      },
    });
    return written && stopLeaseOf(written);
  }

  async release(lease: StopLease): Promise<void> {
    await unless(this.kube.send({ method: 'DELETE', path: pathOf(LEASES, this.namespace, leaseName(lease)) }), 404);
  }

  #list(labelSelector: string, signal: AbortSignal): Promise<StopLease[]> {
    const collection = { path: pathOf(LEASES, this.namespace), labelSelector };
    return listAll(this.kube, collection, (item) => stopLeaseOf(leaseSchema.parse(item)), signal);
  }
}
