// Carries out a Migrator's plan, one write at a time.
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@podtender/async';
import { keyOf, type ObjectName } from '@podtender/contracts';
import { isApiError, JOBS, pathOf, unless } from '@podtender/kube';
import {
  backupManifest,
  backupName,
  CONTROLLER_REVISIONS,
  getBackup,
  isQueued,
  JOB_UNSTARTED,
  jobManifest,
  MIGRATOR_TYPE,
  migratorSchema,
  noticeOf,
  planFor,
  readSnapshot,
  readTemplate,
  selectorTextOf,
  withProgress,
  type Job,
  type JobRequest,
  type Migrator,
  type MigratorStatus,
  type Notice,
  type Plan,
  type Snapshot,
} from '@podtender/migrations';
import { again, done, stalled, type Outcome } from '@podtender/runtime';
import { write, type ReconcileContext } from '../context.ts';
import { eventsFor, referenceTo } from '../events.ts';
import { replaceHeld, resumeUnselected, takeRolloutSteps } from './rollouts.ts';

/** Enough to replace each of the two Jobs with the next, and start it. */
const MAX_WRITES = 10;
const REPLACED_WITHIN_MS = 10_000;
const MAX_WAIT_MS = 3_600_000;
/** What validation, a quota or a policy answers. */
const REFUSALS = [400, 403, 422];
/** Removed from refusals: the rejected Job's uid differs on each try, so saving it would trigger another reconcile. */
const UID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** What one leader's reconciles share. */
interface LeaderState {
  /** When each Migrator that has left a backup was first found to be gone. */
  missingSince: Map<string, number>;
  /** Called with what was read, once the status is saved. */
  onSaved(snapshot: Snapshot): void;
}

/** One reconcile of one Migrator. */
export class MigratorReconciler {
  constructor(
    private readonly context: ReconcileContext,
    private readonly named: ObjectName,
    private readonly leader: LeaderState,
  ) {}

  async reconcile(): Promise<Outcome> {
    const { kube, settings, signal } = this.context;
    const limits = {
      historyLimit: settings.historyLimit,
      settleMs: settings.settleTime,
      retryDelayMs: settings.retryDelay,
      drainMs: settings.admissionWait,
    };
    for (let pass = 0; pass < MAX_WRITES; pass++) {
      const snapshot = await readSnapshot(kube, this.named, signal);
      if (!snapshot || snapshot.migrator.metadata.deletionTimestamp) return this.#afterDeletion();
      const plan = planFor(snapshot, Date.now(), limits);
      const migrator = await this.#save(snapshot.migrator, plan.status);
      if (!migrator) continue;
      this.leader.missingSince.delete(keyOf(this.named));
      this.leader.onSaved({ ...snapshot, migrator });
      const told = await this.#backUp(snapshot, plan);
      if (!told) continue;
      await this.#tell(migrator, told.notices);
      await takeRolloutSteps(this.context, migrator, plan.rollouts);
      if (plan.step.action === 'none') return plan.progress.reason === 'Error' ? stalled(plan.progress.message) : done;
      if (plan.step.action === 'wait') return again(Math.min(plan.step.ms, MAX_WAIT_MS));
      await this.#act({ ...snapshot, migrator }, told);
    }
    throw new Error('the Migrator or its Job keeps changing');
  }

  /**
   * Cleans up after a deleted Migrator. It waits first, so that a Migrator being recreated does not wake its workloads.
   */
  async #afterDeletion(): Promise<Outcome> {
    const { kube, events, signal } = this.context;
    const key = keyOf(this.named);
    const backup = await getBackup(kube, this.named, signal);
    const missingSince = this.leader.missingSince.get(key) ?? Date.now();
    const waitMs = missingSince + REPLACED_WITHIN_MS - Date.now();
    this.leader.missingSince.set(key, missingSince);
    if (backup && waitMs > 0) return again(waitMs);
    if (!(await replaceHeld(this.context, this.named.name, backup))) return again(REPLACED_WITHIN_MS);
    await resumeUnselected(this.context, backup);
    await events.recordOngoing(key, []);
    this.leader.missingSince.delete(key);
    return done;
  }

  /** Undefined if the Migrator has changed since it was read. */
  async #save(migrator: Migrator, status: MigratorStatus): Promise<Migrator | undefined> {
    const wanted: unknown = JSON.parse(JSON.stringify(status));
    if (isDeepStrictEqual(wanted, migrator.storedStatus)) return migrator;
    const { namespace, name, resourceVersion } = migrator.metadata;
    const body = [
      { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
      { op: 'add', path: '/status', value: wanted },
    ];
    const path = `${pathOf(MIGRATOR_TYPE, namespace, name)}/status`;
    const text = await unless(write(this.context, { method: 'PATCH', path, body }), 404, 409);
    return text === undefined ? undefined : migratorSchema.parse(JSON.parse(text));
  }

  /** Gives the plan, with a warning if a policy refuses the backup. Undefined if the backup has changed since it was read. */
  async #backUp({ migrator, backup, owners }: Snapshot, plan: Plan): Promise<Plan | undefined> {
    const body = backupManifest(migrator, plan.status, owners, backup);
    if (!body) return plan;
    if (backup?.content?.selector !== selectorTextOf(migrator)) await resumeUnselected(this.context, backup);
    const name = backupName(migrator.metadata.name);
    const path = pathOf(CONTROLLER_REVISIONS, migrator.metadata.namespace, backup && name);
    try {
      const text = await unless(write(this.context, { method: backup ? 'PUT' : 'POST', path, body }), 404, 409);
      return text === undefined ? undefined : plan;
    } catch (error) {
      if (!isApiError(error, ...REFUSALS)) throw error;
      const message = `The history would be lost if the Migrator were deleted, since the ControllerRevision ${name} was refused: ${messageOf(error)}`;
      return { ...plan, notices: [...plan.notices, { what: 'history-pruned', series: name, message, data: {} }] };
    }
  }

  #tell(migrator: Migrator, notices: Notice[]): Promise<void> {
    return this.context.events.recordOngoing(keyOf(migrator.metadata), eventsFor(referenceTo(migrator), notices));
  }

  async #act(snapshot: Snapshot, plan: Plan): Promise<void> {
    const { step } = plan;
    const job = step.post ? snapshot.postJob : snapshot.job;
    try {
      if (step.action === 'create') await this.#create(snapshot, step);
      else if (job) await (step.action === 'start' ? this.#start(job) : this.#delete(job));
    } catch (error) {
      if (step.action !== 'delete' && isApiError(error, ...REFUSALS))
        await this.#reportRefusal(snapshot.migrator, plan, error);
      throw error;
    }
  }

  async #reportRefusal(migrator: Migrator, plan: Plan, error: unknown): Promise<void> {
    const { step, status, notices } = plan;
    const { release = '' } = (step.post ? plan.postProgress : plan.progress) ?? {};
    const what = step.action === 'start' ? 'Starting the Job' : 'The Job';
    const message = `${what} for ${release} was refused: ${messageOf(error).replace(UID, '…')}`;
    const refusal = { reason: 'CreateError', release, message } as const;
    const both = step.post ? { ...plan, postProgress: refusal } : { ...plan, progress: refusal };
    await this.#save(migrator, withProgress(status, both, migrator, Date.now()));
    await this.#tell(migrator, [...notices.filter((each) => each.what !== 'create-failed'), ...noticeOf(refusal)]);
  }

  async #create({ migrator, accessModes }: Snapshot, request: JobRequest & { post?: boolean }): Promise<void> {
    const { kube, settings, signal } = this.context;
    const { standIn, template = standIn && (await readTemplate(kube, standIn, signal)) } = request.model;
    const model = { ...request.model, template };
    const body = jobManifest({
      ...request,
      post: request.post ?? false,
      model,
      migrator,
      accessModes,
      inherit: settings,
    });
    // Otherwise a misspelt field deep in spec.job would be dropped silently.
    const query = { fieldValidation: 'Strict' };
    await unless(
      write(this.context, { method: 'POST', path: pathOf(JOBS, migrator.metadata.namespace), query, body }),
      409,
    );
  }

  /** Starts the Job only if it is unchanged. Uses resourceVersion, as a failed JSON patch test gives a policy's 422. */
  async #start(job: Job): Promise<void> {
    const { namespace, name, resourceVersion } = job.metadata;
    const metadata = { resourceVersion, annotations: { [JOB_UNSTARTED]: null } };
    const body = isQueued(job) ? { metadata } : { metadata, spec: { suspend: false } };
    await unless(write(this.context, { method: 'PATCH', path: pathOf(JOBS, namespace, name), body }), 404, 409);
  }

  /** The resourceVersion keeps a Job that was judged unstarted, and has been started since, from being killed. */
  async #delete({ metadata: { namespace, name, uid, resourceVersion } }: Job): Promise<void> {
    const body = { propagationPolicy: 'Background', preconditions: { uid, resourceVersion } };
    await unless(write(this.context, { method: 'DELETE', path: pathOf(JOBS, namespace, name), body }), 404, 409);
  }
}
