// The init container: `podtender wait-for-migration RELEASE NAMESPACE MIGRATOR HOST:PORT [REVISION]`. It starts with
// every held pod, so it imports nothing but Node.js.
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

/** The injector answers a held request after about 20 s. */
const TIMEOUT_MS = 30_000;
const CONNECT_TIMEOUT_MS = 5000;
const PAUSE_MS = 1000;
const REPEAT_AFTER_MS = 60_000;
const MAX_ANSWER = 16_384;

function say(text: string): void {
  process.stdout.write(`${new Date().toISOString()} ${text.replace(/\p{Cc}/gu, ' ')}\n`);
}

function post(url: string, question: object): Promise<string> {
  return new Promise((resolve, reject) => {
    const headers = { 'content-type': 'application/json' };
    const call = request(
      url,
      { method: 'POST', headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) },
      (response) => {
        let text = '';
        response.setEncoding('utf8').on('data', (chunk: string) => (text = (text + chunk).slice(0, MAX_ANSWER)));
        response
          .on('error', reject)
          .on('end', () =>
            response.statusCode === 200 ? resolve(text) : reject(new Error(`it answered ${response.statusCode}`)),
          );
      },
    );
    const unconnected = setTimeout(
      () => call.destroy(new Error('no connection; does a NetworkPolicy block it?')),
      CONNECT_TIMEOUT_MS,
    );
    call.once('socket', (socket) => socket.once('connect', () => clearTimeout(unconnected)));
    call
      .on('error', reject)
      .on('close', () => clearTimeout(unconnected))
      .end(JSON.stringify(question));
  });
}

/** Undefined when the pod may start. */
async function whyWaiting(address: string, question: object): Promise<string | undefined> {
  try {
    const answer: unknown = JSON.parse(await post(`http://${address}/api/wait`, question));
    if (typeof answer !== 'object' || answer === null) throw new Error('its answer is not understood');
    if ('ready' in answer && answer.ready === true) return undefined;
    return 'why' in answer && typeof answer.why === 'string' ? answer.why : 'the release is not migrated';
  } catch (error) {
    return `cannot ask the injector at ${address}: ${error instanceof Error ? error.message || error.name : String(error)}`;
  }
}

const [targetImage, migratorNamespace, migratorName, address, revision] = process.argv.slice(3);
if (!targetImage || !migratorNamespace || !migratorName || !address) {
  process.stderr.write('usage: podtender wait-for-migration RELEASE NAMESPACE MIGRATOR HOST:PORT [REVISION]\n');
  process.exit(2);
}
// PID 1 has no default signal handlers. Exit with 0 only when the pod may start.
for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => process.exit(1));

let known: string | undefined;
let saidAt = 0;
for (;;) {
  const began = performance.now();
  const why = await whyWaiting(address, { targetImage, migratorNamespace, migratorName, revision, known });
  if (why === undefined) break;
  if (why !== known || Date.now() - saidAt > REPEAT_AFTER_MS) {
    say(`waiting for the Migrator ${migratorNamespace}/${migratorName} to migrate ${targetImage}: ${why}`);
    saidAt = Date.now();
  }
  // A failure, or an unchanged answer, may return at once, so pause before asking again.
  if (why === known || why.startsWith('cannot ask')) await sleep(Math.max(0, began + PAUSE_MS - performance.now()));
  known = why;
}
say(`${targetImage} is migrated`);
process.exit(0);
