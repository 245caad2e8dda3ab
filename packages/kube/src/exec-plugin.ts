// Runs a kubeconfig's credential plugin as kubectl does: the plugin may print to the terminal and prompt there.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { formatDuration, hasErrno, messageOf } from '@podtender/async';
import * as z from 'zod';

export const execConfigSchema = z.object({
  apiVersion: z.string('an exec plugin needs an apiVersion'),
  command: z.string('an exec plugin needs a command'),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  installHint: z.string().nullish(),
  interactiveMode: z.enum(['Never', 'IfAvailable', 'Always']).nullish(),
  provideClusterInfo: z.boolean().nullish(),
});
export type ExecConfig = z.infer<typeof execConfigSchema>;

const statusSchema = z
  .object({
    token: z.string().optional(),
    clientCertificateData: z.string().optional(),
    clientKeyData: z.string().optional(),
    expirationTimestamp: z.string().nullish(),
  })
  .refine(({ token, clientCertificateData, clientKeyData }) => token || (clientCertificateData && clientKeyData));
type Credential = z.infer<typeof statusSchema>;

/** Long enough to sign in with a browser. */
const TIMEOUT_MS = 300_000;

async function outputOf({ command, args, env, installHint }: ExecConfig, info: string, interactive: boolean) {
  const own = Object.fromEntries((env ?? []).map(({ name, value }) => [name, value]));
  const plugin = spawn(command, args ?? [], {
    env: { ...process.env, ...own, KUBERNETES_EXEC_INFO: info },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const [output] = await Promise.all([text(plugin.stdout), once(plugin, 'close')]).catch((error: unknown) => {
    if (hasErrno(error, 'ABORT_ERR')) throw new Error(`did not end within ${formatDuration(TIMEOUT_MS)}`);
    if (!hasErrno(error, 'ENOENT')) throw new Error(`cannot be run: ${messageOf(error)}`);
    throw new Error(['is not installed', installHint?.trim()].filter(Boolean).join('\n'));
  });
  if (plugin.exitCode !== 0)
    throw new Error(`failed with ${plugin.signalCode ?? `exit code ${plugin.exitCode ?? ''}`}`);
  return output;
}

async function credentialFrom(config: ExecConfig, cluster: object): Promise<Credential> {
  const { apiVersion, interactiveMode, provideClusterInfo } = config;
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw new Error('needs a terminal, and standard input is not one');
  const spec = { interactive, ...(provideClusterInfo && { cluster }) };
  const output = await outputOf(config, JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }), interactive);
  try {
    return z.object({ apiVersion: z.literal(apiVersion), status: statusSchema }).parse(JSON.parse(output)).status;
  } catch {
    // What it printed may be a secret, and a parser's error would quote it.
    throw new Error(`printed no ExecCredential of ${apiVersion} with a token or a certificate`);
  }
}

/** Runs the plugin once for each credential, which lasts until it expires. */
export class ExecPlugin {
  #latest: Promise<Credential> | undefined;

  constructor(
    private readonly config: ExecConfig,
    /** As `spec.cluster` of an ExecCredential. */
    private readonly cluster: object,
  ) {}

  async credential(): Promise<Credential> {
    const known = this.#latest;
    const kept = await known;
    if (kept && !(Date.parse(kept.expirationTimestamp ?? '') <= Date.now())) return kept;
    // Another caller may have started the plugin meanwhile, and the user must not be prompted twice.
    if (this.#latest === known || !this.#latest) this.#latest = this.#run();
    return this.#latest;
  }

  #run(): Promise<Credential> {
    return credentialFrom(this.config, this.cluster).catch((error: unknown) => {
      this.#latest = undefined;
      const cause = error instanceof Error ? error.message : messageOf(error);
      throw new Error(`the kubeconfig's credential plugin ${this.config.command} ${cause}`);
    });
  }
}
