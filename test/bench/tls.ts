// Runs the benchmarks with NATS behind TLS, as the chart has it.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Authority } from '@podtender/sandbox';

const dir = process.env.BENCH_TLS_DIR;

/** Further settings of the server. Undefined without TLS. */
export const natsTls = dir && { tls: { cert_file: join(dir, 'tls.crt'), key_file: join(dir, 'tls.key') } };

/** Node.js takes a further authority only as it starts, so this runs the process again, and gives its exit code. */
export async function runAgainWithTls() {
  const authority = await Authority.create();
  const { key, certificate } = await authority.issue('CN=nats', ['localhost', '127.0.0.1']);
  const files = mkdtempSync(join(tmpdir(), 'podtender-tls-'));
  for (const [name, text] of Object.entries({
    'ca.crt': authority.certificate,
    'tls.crt': certificate,
    'tls.key': key,
  }))
    writeFileSync(join(files, name), text);
  const env = { ...process.env, BENCH_TLS_DIR: files, NODE_EXTRA_CA_CERTS: join(files, 'ca.crt') };
  const { status } = spawnSync(process.execPath, [process.argv[1], 'bench', ...process.argv.slice(2)], {
    env,
    stdio: 'inherit',
  });
  rmSync(files, { recursive: true });
  return status ?? 1;
}
