// Carries out a Migrator's plan, one write at a time.
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@podtender/async';
import { keyOf, type ObjectName, type Pod } from '@podtender/contracts';
import { isApiError, JOBS, pathOf, unless, type Call } from '@podtender/kube';
import {
  JOB_UNSTARTED,
  MIGRATOR_TYPE,
  migratorSchema,
  noticeOf,
  planFor,
  readSituation,
  withPostProgress,
  withProgress,
  type Job,
  type Migrator,
  type MigratorStatus,
  type Notice,
  type Order,
  type Plan,
  type Situation,
} from '@podtender/migrations';
import { again, done, stalled, type Outcome } from '@podtender/runtime';
import type { ReconcileContext } from '../context.ts';
import { eventsFor } from '../events.ts';
import { jobManifest } from '../job-manifest.ts';
import { readTemplate } from '../template.ts';

/** Enough to replace each of the two Jobs with the next, and start it. */
const MAX_WRITES = 10;
const MAX_WAIT_MS = 3_600_000;
/** A refusal may quote the uid of the Job that was not made. Saved as it is, each try would look new and wake the next. */
const UID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** One reconcile of one Migrator. */
export class MigratorReconciler {
  constructor(
    private readonly context: ReconcileContext,
    private readonly named: ObjectName,
    /** Called with what was read, once the status is saved. */
    private readonly onSaved: (migrator: Migrator, pods: Pod[]) => void,
  ) {}

  async reconcile(): Promise<Outcome> {
    const { kube, settings, events } = this.context;
    const limits = {
      historyLimit: settings.historyLimit,
      settleMs: settings.settleTime,
      drainMs: settings.admissionWait,
    };
    for (let pass = 0; pass < MAX_WRITES; pass++) {
      const situation = await readSituation(kube, this.named, this.context.signal);
      if (!situation || situation.migrator.metadata.deletionTimestamp)
        return events.recordOngoing(keyOf(this.named), []).then(() => done);
      const plan = planFor(situation, Date.now(), limits);
      const migrator = await this.#save(situation.migrator, plan.status);
      if (!migrator) continue;
      this.onSaved(migrator, situation.pods);
      await this.#tell(migrator, plan.notices);
      if (plan.step.action === 'none') return plan.progress.reason === 'Error' ? stalled(plan.progress.message) : done;
      if (plan.step.action === 'wait') return again(Math.min(plan.step.ms, MAX_WAIT_MS));
      await this.#act({ ...situation, migrator }, plan);
    }
    throw new Error('the Migrator or its Job keeps changing');
  }

  async #act(situation: Situation, { step, notices }: Plan): Promise<void> {
    const job = step.post ? situation.postJob : situation.job;
    if (step.action === 'create') await this.#create(situation.migrator, step, notices);
    else if (job) await (step.action === 'start' ? this.#start(job) : this.#delete(job));
  }

  #write(call: Call): Promise<string> {
    this.context.assertActive();
    return this.context.kube.send({ ...call, signal: this.context.signal });
  }

  /** Undefined if the Migrator has changed since it was read. */
  async #save(migrator: Migrator, status: MigratorStatus): Promise<Migrator | undefined> {
    const wanted = Object.fromEntries(Object.entries(status).filter(([, value]) => value !== undefined));
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(wanted)), migrator.status)) return migrator;
    const { namespace, name, resourceVersion } = migrator.metadata;
    // In a merge patch, only null removes a field.
    const removals = Object.fromEntries(Object.keys(migrator.status ?? {}).map((field) => [field, null]));
    const call = {
      method: 'PATCH',
      path: `${pathOf(MIGRATOR_TYPE, namespace, name)}/status`,
      body: { metadata: { resourceVersion }, status: { ...removals, ...wanted } },
    };
    const text = await unless(this.#write(call), 404, 409);
    return text === undefined ? undefined : migratorSchema.parse(JSON.parse(text));
  }

  #tell({ metadata: { namespace, name, uid } }: Migrator, notices: Notice[]): Promise<void> {
    const regarding = { apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', namespace, name, uid };
    return this.context.events.recordOngoing(keyOf(regarding), eventsFor(regarding, notices));
  }

  async #create(migrator: Migrator, order: Order & { post?: boolean }, told: Notice[]): Promise<void> {
    const { kube, settings, signal } = this.context;
    const { release, template: pod, post = false } = order;
    const template = await readTemplate(kube, pod, signal);
    const body = jobManifest({ ...order, migrator, post, pod, template, inherit: settings });
    // Otherwise a misspelt field deep in spec.job would be dropped in silence.
    const query = { fieldValidation: 'Strict' };
    try {
      await unless(this.#write({ method: 'POST', path: pathOf(JOBS, migrator.metadata.namespace), query, body }), 409);
    } catch (error) {
      if (!isApiError(error, 400, 403, 422)) throw error;
      const message = `The Job for ${release} was refused: ${messageOf(error).replace(UID, '…')}`;
      const progress = { reason: 'CreateError', release, message } as const;
      const tell = post ? withPostProgress : withProgress;
      await this.#save(migrator, tell(migrator.status ?? {}, progress, migrator, Date.now()));
      await this.#tell(migrator, [...told.filter(({ what }) => what !== 'create-failed'), ...noticeOf(progress)]);
      throw error;
    }
  }

  /** Only the very Job that was judged is started. Its resourceVersion would also change with its status. */
  async #start({ metadata: { namespace, name, uid, generation } }: Job): Promise<void> {
    const body = [
      { op: 'test', path: '/metadata/uid', value: uid },
      { op: 'test', path: '/metadata/generation', value: generation },
      { op: 'remove', path: `/metadata/annotations/${JOB_UNSTARTED.replace('/', '~1')}` },
      { op: 'replace', path: '/spec/suspend', value: false },
    ];
    const path = pathOf(JOBS, namespace, name);
    await unless(this.#write({ method: 'PATCH', path, body }), 404, 422);
  }

  /** The resourceVersion keeps a Job that was judged unstarted, and has been started since, from being killed. */
  async #delete({ metadata: { namespace, name, uid, resourceVersion } }: Job): Promise<void> {
    const body = { propagationPolicy: 'Background', preconditions: { uid, resourceVersion } };
    await unless(this.#write({ method: 'DELETE', path: pathOf(JOBS, namespace, name), body }), 404, 409);
  }
}
