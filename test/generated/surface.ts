// The public names that no schema holds.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitFor } from '@podtender/async';
import { startHost } from '@podtender/runtime/host';
import { writeKubeconfig } from '@podtender/sandbox';
import ts from 'typescript';

/** Starts every service with no server to reach, and reads what /metrics declares. */
export async function metrics(services) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-'));
  const env = {
    KUBECONFIG: writeKubeconfig(join(dir, 'kubeconfig'), { server: 'http://127.0.0.1:1' }, { token: 'none' }),
    NATS_URL: '127.0.0.1:1',
    PODTENDER_KUBELET_DIR: dir,
  };
  const declared = services.map(async (service) => {
    const host = await startHost([service], { argv: [], env, logFile: join(dir, 'log') });
    const read = async (path) => (await fetch(host.address + path)).text();
    // The node services declare theirs once they have their sockets.
    if (service.access.onEveryNode)
      await waitFor('its set-up', async () => !(await read('/readyz')).includes('its start'), { timeoutMs: 10_000 });
    const text = await read('/metrics');
    await host.stop('the end of the test', 0);
    return [...text.matchAll(/^# TYPE (\S+) (\w+)/gm)].map(([, name, type]) => `metric ${name}: ${type}`);
  });
  return (await Promise.all(declared).finally(() => rmSync(dir, { recursive: true }))).flat();
}

/** What `podtender/client` exports, and the members of the interfaces that it declares. */
export function clientExports() {
  const statementsOf = (file) =>
    ts.createSourceFile(file, readFileSync(`packages/client/src/${file}`, 'utf8'), ts.ScriptTarget.Latest).statements;
  const named = statementsOf('main.ts').flatMap(
    ({ exportClause }) => exportClause?.elements.map(({ name }) => name.text) ?? [],
  );
  const declared = statementsOf('types.ts')
    .filter(({ modifiers }) => modifiers?.some(({ kind }) => kind === ts.SyntaxKind.ExportKeyword))
    .flatMap(({ name, members = [] }) => [name.text, ...members.map((member) => `${name.text}.${member.name.text}`)]);
  return [...named, ...declared].map((name) => `export ${name}`);
}
