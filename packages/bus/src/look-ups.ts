// The caller's side of the look-ups that take more than one request.
import { messageOf, sleep } from '@podtender/async';
import { NotSynced, RECOVERY_LOOK_UPS, type Page, type RecoveryReport } from '@podtender/contracts';
import type { Bus } from './bus.ts';
import { ask } from './requests.ts';

/** Fetches and joins all pages. The result is synced only if every page was. */
export async function allPages<T>(
  askFor: (paging: { continue: string | undefined }) => Promise<Page<T>>,
): Promise<Page<T>> {
  const whole: Page<T> = { items: [], synced: true };
  let token: string | undefined;
  do {
    const page = await askFor({ continue: token });
    whole.items.push(...page.items);
    if (!page.synced) Object.assign(whole, { synced: false, reason: page.reason });
    token = page.continue;
  } while (token);
  return whole;
}

/** Adds an entry, or merges it into the previous one: a large application is split over consecutive entries. */
function append(entries: RecoveryReport['applications'], entry: RecoveryReport['applications'][number]): void {
  const previous = entries.at(-1);
  if (previous?.namespace !== entry.namespace || previous.id !== entry.id) entries.push(entry);
  else for (const list of ['lost', 'found', 'finished'] as const) previous[list].push(...entry[list]);
}

/** The last reports, oldest first, each with its parts joined. */
export async function lastReports(bus: Bus, last: number): Promise<Page<RecoveryReport>> {
  const parts = await allPages((paging) => ask(bus, RECOVERY_LOOK_UPS.reports, { last, ...paging }));
  const reports = new Map<string, RecoveryReport>();
  for (const part of parts.items) {
    const report = reports.get(part.id) ?? { ...part, part: 1, parts: 1, applications: [] };
    reports.set(part.id, report);
    for (const entry of part.applications) append(report.applications, entry);
  }
  return { ...parts, items: [...reports.values()] };
}

/** Caps each request, so that little time is lost if the replica that is handling it dies. */
const LONGEST_REQUEST_MS = 20_000;
const RETRY_MS = 200;

/** Waits through restarts of the service and of NATS. Gives the number of applications, or throws NotSynced. */
export async function waitUntilRecovered(bus: Bus, timeoutMs: number, signal?: AbortSignal): Promise<number> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const left = Math.max(0, Math.min(deadline - performance.now(), LONGEST_REQUEST_MS));
    try {
      return (await ask(bus, RECOVERY_LOOK_UPS.wait, { timeoutMs: left }, left + bus.timeoutMs)).applications;
    } catch (error) {
      if (signal?.aborted || performance.now() + RETRY_MS >= deadline) {
        throw error instanceof NotSynced
          ? error
          : new NotSynced(`the service recovery cannot be asked: ${messageOf(error)}`);
      }
      await sleep(RETRY_MS, signal);
    }
  }
}
