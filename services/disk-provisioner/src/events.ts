import { messageOf, type Guard } from '@podtender/async';
import type { DISK_EVENT_KINDS } from '@podtender/contracts';
import { HeldBack } from '@podtender/disks';
import { isApiError } from '@podtender/kube';
import type { EventRecorder } from '@podtender/runtime';

type DiskEventKind = (typeof DISK_EVENT_KINDS)[number];

/** The same Event reasons that other provisioners and resizers use. */
const REASONS: Record<DiskEventKind, string | undefined> = {
  provisioning: 'Provisioning',
  provisioned: 'ProvisioningSucceeded',
  'provisioning-failed': 'ProvisioningFailed',
  cancelled: undefined,
  deleted: undefined,
  kept: 'VolumeKept',
  'delete-failed': 'VolumeFailedDelete',
  resizing: 'Resizing',
  resized: 'VolumeResizeSuccessful',
  'resize-failed': 'VolumeResizeFailed',
  'renewal-failed': 'VolumeCredentialsFailed',
};

/** Kubernetes drops an Event after an hour. */
const REPEAT_AFTER_MS = 1_800_000;
const SHORT_PAUSE_MS = 10_000;

/** A claim's metadata, or a volume's, which has no namespace. */
interface Subject {
  namespace?: string | undefined;
  name: string;
  uid: string;
}

interface Details {
  uri?: string | undefined;
  reason?: string | undefined;
  severity?: 'Normal' | 'Warning';
}

export class DiskEvents {
  constructor(
    private readonly recorder: EventRecorder,
    private readonly guard: Guard,
  ) {}

  /** However often the same thing is recorded, users get one Event in half an hour. */
  async record(
    { namespace, name, uid }: Subject,
    what: DiskEventKind,
    message: string,
    { uri, reason = REASONS[what], severity = what.endsWith('-failed') ? 'Warning' : 'Normal' }: Details = {},
  ): Promise<void> {
    const kind = namespace ? 'PersistentVolumeClaim' : 'PersistentVolume';
    const regarding = { apiVersion: 'v1', kind, namespace, name, uid };
    const event = {
      regarding,
      topic: 'disk',
      what,
      reason,
      severity,
      message,
      series: message,
      data: { kind, uri },
    } as const;
    await this.recorder.recordOngoing(`${uid} ${message}`, [event], REPEAT_AFTER_MS);
  }

  /** Conflicts and brief throttling are not reported, and a replica that has lost its Lease reports nothing. */
  async failure(subject: Subject, what: DiskEventKind, error: unknown): Promise<void> {
    if (isApiError(error, 409) || (error instanceof HeldBack && error.retryAfterMs < SHORT_PAUSE_MS)) return;
    this.guard.assertActive();
    await this.record(subject, what, messageOf(error));
  }
}
