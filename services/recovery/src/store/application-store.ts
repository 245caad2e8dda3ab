import { messageOf, type Guard } from '@podtender/async';
import { BusUnreachable, Conflict, decode, type StoredMessage } from '@podtender/bus';
import {
  APPLICATION_PODS,
  APPLICATIONS,
  keyOf,
  stateSchemaOf,
  stateSubject,
  type Application,
} from '@podtender/contracts';
import type { Manager } from '@podtender/runtime';
import type { Group, ApplicationIndex } from '../application-index.ts';
import type { Settings } from '../config.ts';
import { eventsOf, API_VERSION } from '../events.ts';
import { summarize } from '../summary.ts';
import {
  pageSubject,
  pageText,
  paginate,
  podPageSchema,
  storedApplicationSchema,
  uidOf,
  type StoredApplication,
} from './pod-pages.ts';
import { ResourceWriter } from './resource-writer.ts';

const storedStateSchema = stateSchemaOf(storedApplicationSchema);

const GROUPS_AT_ONCE = 128;
/** Summarizing reads all of an application's pods, so larger ones are published less often: 0.5 s apart for 10,000. */
const PAUSE_PER_POD_MS = 0.05;
const RETRY_MS = 1000;

export function withoutEnvelope({
  namespace,
  id,
  queue,
  createdAt,
  originator,
  state,
  pods,
  requests,
}: Application): Application {
  return { namespace, id, queue, createdAt, originator, state, pods, requests };
}

function stateText(application: Application, podPages: number, deleted?: { inferred: boolean }): string {
  const { namespace, id, createdAt } = application;
  const metadata = { name: id, namespace, uid: uidOf(application), creationTimestamp: createdAt };
  const object: StoredApplication = {
    apiVersion: API_VERSION,
    kind: 'Application',
    metadata,
    ...application,
    podPages,
  };
  return JSON.stringify({ v: 1, object, deleted });
}

interface Round {
  announce: boolean;
  onPublished: (group: Group) => void;
}

/** Keeps the bus in step with the index: each application's pages of pods, then its events, then its state. */
export class ApplicationStore {
  readonly applications: ResourceWriter;
  readonly #pages: ResourceWriter;
  readonly #published = new WeakMap<Group, Application>();
  readonly #notBefore = new WeakMap<Group, number>();
  /** Subjects to take out of the stream, and when: tombstones, and messages that could not be read. */
  readonly #toErase = new Map<string, { writer: ResourceWriter; dueAt: number }>();

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly guard: Guard,
    private readonly index: ApplicationIndex,
  ) {
    this.applications = new ResourceWriter(manager.bus, guard, APPLICATIONS);
    this.#pages = new ResourceWriter(manager.bus, guard, APPLICATION_PODS);
  }

  async load(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#pages.load(this.#readPage.bind(this), signal),
      this.applications.load(this.#readState.bind(this), signal),
    ]);
  }

  /** Publishes the changed groups that are due. One that fails stays changed, and holds up no other. */
  async publish(round: Round, signal: AbortSignal): Promise<void> {
    const due = [...this.index.changed].filter((group) => (this.#notBefore.get(group) ?? 0) <= performance.now());
    for (let start = 0; start < due.length; start += GROUPS_AT_ONCE) {
      signal.throwIfAborted();
      await Promise.all(due.slice(start, start + GROUPS_AT_ONCE).map((group) => this.#tryToPublish(group, round)));
    }
  }

  async tidy(signal: AbortSignal): Promise<void> {
    for (const [subject, { writer, dueAt }] of this.#toErase) {
      if (dueAt > Date.now() || signal.aborted) continue;
      await writer.remove(subject);
      this.#toErase.delete(subject);
    }
    await Promise.all([this.applications.audit(signal), this.#pages.audit(signal)]);
  }

  #readPage(message: StoredMessage): void {
    const page = decode(this.manager.bus, message, podPageSchema)?.object;
    if (!page) return void this.#toErase.set(message.subject, { writer: this.#pages, dueAt: 0 });
    const group = this.index.groupOf(page.namespace, page.id);
    for (const member of page.pods) this.index.restore(group, page.page, member);
  }

  #readState(message: StoredMessage): void {
    const state = decode(this.manager.bus, message, storedStateSchema);
    if (state && !state.deleted) {
      this.#published.set(this.index.groupOf(state.object.namespace, state.object.id), withoutEnvelope(state.object));
    } else {
      const dueAt = state ? message.time() + this.manager.settings.tombstoneTtl : 0;
      this.#toErase.set(message.subject, { writer: this.applications, dueAt });
    }
  }

  async #tryToPublish(group: Group, { announce, onPublished }: Round): Promise<void> {
    const pages = paginate(group);
    const changedPages = [...(group.changedPages ?? [])];
    const application = group.pods.size > 0 ? summarize(group.namespace, group.id, [...group.pods]) : undefined;
    // What changes from here on is left to the next round.
    group.changedPages = undefined;
    this.index.changed.delete(group);
    this.#notBefore.set(group, performance.now() + group.pods.size * PAUSE_PER_POD_MS);
    try {
      const writes = changedPages.map((page) => {
        const [subject, pods] = [pageSubject(group, page), pages[page]];
        this.#toErase.delete(subject);
        return pods ? this.#pages.put(subject, pageText(group, page, pods)) : this.#pages.remove(subject);
      });
      await Promise.allSettled(writes);
      await Promise.all(writes);
      await this.#publishState(group, application, pages.length, announce);
      onPublished(group);
    } catch (error) {
      if (error instanceof Conflict || error instanceof BusUnreachable) throw error;
      this.guard.assertActive();
      this.manager.log.warn(
        { application: keyOf({ ...group, name: group.id }) },
        `will publish it again: ${messageOf(error)}`,
      );
      for (const page of changedPages) (group.changedPages ??= new Set()).add(page);
      this.index.changed.add(group);
      this.#notBefore.set(group, performance.now() + RETRY_MS);
    }
  }

  async #publishState(
    group: Group,
    application: Application | undefined,
    podPages: number,
    announce: boolean,
  ): Promise<void> {
    const name = { namespace: group.namespace, name: group.id };
    const subject = stateSubject(APPLICATIONS, name);
    const before = this.#published.get(group);
    // Events first: after a crash before the state is written, they are recorded again with the same ids, not lost.
    const events = announce
      ? eventsOf(before, application, `${this.applications.sequenceOf(subject)} ${application?.createdAt ?? ''}`)
      : [];
    for (const event of events) await this.manager.events.record(event);
    if (application) {
      this.#toErase.delete(subject);
      await this.applications.put(subject, stateText(application, podPages));
      this.#published.set(group, application);
      return;
    }
    if (before) {
      await this.applications.put(subject, stateText(before, 0, { inferred: false }));
      this.#toErase.set(subject, { writer: this.applications, dueAt: Date.now() + this.manager.settings.tombstoneTtl });
    }
    this.#published.delete(group);
    if (!this.index.changed.has(group)) this.index.groups.delete(keyOf(name));
  }
}
