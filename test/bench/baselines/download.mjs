// The least that any client must do: fetch every page of pods and parse it.
import { readFileSync } from 'node:fs';
import { Agent, get } from 'node:https';
import { Buffer } from 'node:buffer';

const { server, ca, token } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const options = { agent: new Agent({ keepAlive: true, ca }), headers: { authorization: `Bearer ${token}` } };

function download(url) {
  return new Promise((resolve, reject) => {
    get(url, options, (response) => {
      const chunks = [];
      response.on('data', (chunk) => chunks.push(chunk)).on('end', () => resolve(Buffer.concat(chunks)));
    }).on('error', reject);
  });
}

// Connected before the clock starts, as the watcher is.
await download(`${server}/api`);
const began = Date.now();
let [pods, bytes, next] = [0, 0, ''];
do {
  const body = await download(`${server}/api/v1/pods?limit=500&continue=${encodeURIComponent(next)}`);
  const page = JSON.parse(body.toString());
  pods += page.items.length;
  bytes += body.length;
  next = page.metadata.continue;
} while (next);
console.log(JSON.stringify({ ms: Date.now() - began, pods, bytes }));
process.exit();
