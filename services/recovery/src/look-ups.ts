import { decode, StateStore, storedSequences, type View } from '@podtender/bus';
import {
  APPLICATIONS,
  BadRequest,
  NotFound,
  NotSynced,
  RECOVERY_LOOK_UPS,
  RECOVERY_REPORTS,
  recoveryReportSchema,
  stateFilter,
  type Application,
  type ApplicationPod,
  type Page,
  type RecoveryReport,
} from '@podtender/contracts';
import { paged, type Manager } from '@podtender/runtime';
import * as z from 'zod';
import { shortened } from './grouping.ts';
import { describe } from './member.ts';
import { lastReportsAmong } from './report.ts';
import { withoutEnvelope } from './store/application-store.ts';
import { pageSubject, podPageSchema, storedApplicationSchema, type StoredApplication } from './store/pod-pages.ts';

interface Listed {
  application: Application;
  podPages: number;
}

const storedReportSchema = z.object({ object: z.object(recoveryReportSchema.shape) });
/** One part of a report can fill half a NATS message, so a page holds only one. */
const PARTS_PER_PAGE = 1;

/** Every replica answers from what the leader has published, so they all give the same answers. */
export class LookUps {
  readonly #view: View<StoredApplication, Listed>;
  readonly #store: StateStore;

  constructor(private readonly manager: Manager) {
    this.#store = new StateStore(manager.bus);
    this.#view = manager.view({
      resource: APPLICATIONS,
      schema: storedApplicationSchema,
      select: (object) => ({ application: withoutEnvelope(object), podPages: object.podPages }),
    });
  }

  answer(): void {
    const { manager } = this;
    const { metrics, signal } = manager;
    const applications = (): Application[] => this.#view.lastKnown().map(({ application }) => application);
    manager.answer(RECOVERY_LOOK_UPS.applications, (request) => {
      const matches = (application: Application): boolean =>
        (['namespace', 'queue', 'state'] as const).every(
          (field) => request[field] === undefined || request[field] === application[field],
        );
      const orderOf = ({ createdAt, namespace, id }: Application): string => `${createdAt} ${namespace} ${id}`;
      return paged({ items: applications().filter(matches), orderOf, whyStale: this.#view.whyStale() }, request);
    });
    manager.answer(RECOVERY_LOOK_UPS.application, (request) => this.#find(request).application);
    manager.answer(RECOVERY_LOOK_UPS.pods, async (request) => {
      const orderOf = ({ createdAt, name, uid }: ApplicationPod): string => `${createdAt} ${name} ${uid}`;
      return paged({ items: await this.#podsOf(this.#find(request)), orderOf, whyStale: undefined }, request);
    });
    manager.answer(RECOVERY_LOOK_UPS.reports, (request) => this.#reports(request));
    manager.answer(RECOVERY_LOOK_UPS.wait, async ({ timeoutMs }) => {
      await this.#view.whenCurrent(Date.now(), timeoutMs, signal);
      if (signal.aborted) throw new NotSynced('this replica is stopping');
      return { applications: this.#view.list().length };
    });
    metrics.gauge('applications', 'Applications, by state.', ['state'], () => {
      const counts = new Map<string, number>();
      for (const { state } of applications()) counts.set(state, (counts.get(state) ?? 0) + 1);
      return [...counts].map(([state, count]) => [{ state }, count]);
    });
  }

  #find({ namespace, id }: { namespace: string; id: string }): Listed {
    const exact = this.#view.get({ namespace, name: shortened(id) });
    const isMeant = ({ application }: Listed): boolean =>
      application.namespace === namespace && application.id.replace(/^[-\w]+:/, '') === id;
    const [found, another] = exact ? [exact] : this.#view.list().filter(isMeant);
    if (!found)
      throw new NotFound(`application ${JSON.stringify(shortened(id))} not found in the namespace ${namespace}`);
    if (another) throw new BadRequest(`id: it could be ${found.application.id} or ${another.application.id}`);
    return found;
  }

  async #podsOf({ application, podPages }: Listed): Promise<ApplicationPod[]> {
    const pages = await Promise.all(
      Array.from({ length: podPages }, (_, page) => this.#store.get(pageSubject(application, page))),
    );
    return pages.flatMap(
      (message) => (message && decode(this.manager.bus, message, podPageSchema)?.object.pods.map(describe)) ?? [],
    );
  }

  async #reports(request: { last: number; continue?: string | undefined }): Promise<Page<RecoveryReport>> {
    const { bus, signal } = this.manager;
    const stored = await storedSequences(bus, stateFilter(RECOVERY_REPORTS), signal);
    const listing = {
      items: lastReportsAmong([...stored.keys()], request.last),
      orderOf: (subject: string) => subject,
      whyStale: this.#view.whyStale(),
    };
    const page = paged(listing, { ...request, limit: PARTS_PER_PAGE });
    const messages = await Promise.all(page.items.map((subject) => this.#store.get(subject)));
    return {
      ...page,
      items: messages.flatMap((message) => (message && decode(bus, message, storedReportSchema)?.object) ?? []),
    };
  }
}
