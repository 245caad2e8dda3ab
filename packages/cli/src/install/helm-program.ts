// Finds the Helm to run: the user's own, or a downloaded one if they have none.
import { Programs } from '@podtender/programs';
import { execa } from 'execa';
import { warn } from '../output.ts';

/** The first version with `--reset-then-reuse-values`, which the docs use. `--dry-run=server` came with 3.13. */
export const OLDEST_HELM = { major: 3, minor: 14 };
const TIMEOUT_MS = 60_000;

export interface HelmProgram {
  /** As the user would type it. */
  command: string;
  version: string;
  major: number;
}

/** Undefined when there is no such program. */
async function identify(command: string): Promise<HelmProgram | undefined> {
  const options = { reject: false, stdin: 'ignore', timeout: TIMEOUT_MS } as const;
  const { code, stdout, stderr, shortMessage } = await execa(command, ['version', '--template={{.Version}}'], options);
  // A folder on PATH that the user may not enter gives EACCES.
  if (code === 'ENOENT' || code === 'EACCES') return undefined;
  const [version, major, minor] = /^v(\d+)\.(\d+)(?:\.\d+)?/.exec(stdout) ?? [];
  const remedy = `podtender needs Helm ${OLDEST_HELM.major}.${OLDEST_HELM.minor} or later. Upgrade it, or take it off your PATH and podtender downloads one`;
  if (!version) {
    const said = (stderr || stdout || (shortMessage ?? '')).slice(0, 200);
    throw new Error(`\`${command} version\` gives no version (${said}); ${remedy}`);
  }
  if ((Number(major) - OLDEST_HELM.major || Number(minor) - OLDEST_HELM.minor) < 0)
    throw new Error(`\`${command}\` is Helm ${version}, and ${remedy}`);
  return { command, version, major: Number(major) };
}

export async function findHelm(signal: AbortSignal): Promise<HelmProgram> {
  const own = await identify('helm');
  if (own) return own;
  const programs = new Programs({ progress: warn, signal });
  await programs.ensure(['helm']);
  const downloaded = await identify(programs.path('helm'));
  if (!downloaded) throw new Error(`${programs.path('helm')} cannot be run; put Helm on your PATH`);
  return downloaded;
}
