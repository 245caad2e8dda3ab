// Runs Helm for one release of the chart that is bundled with this command.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { messageOf, shellQuote } from '@podtender/async';
import type { ClusterChoice } from '@podtender/kube';
import { run } from '@podtender/programs';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { manifestSchema, type Manifest } from '../check/manifests.ts';
import { DIST_DIR } from '../services.ts';
import type { Capabilities } from './capabilities.ts';
import { findHelm, type HelmProgram } from './helm-program.ts';

const CHART = join(DIST_DIR, '..', 'deploy', 'chart');
const TIMEOUT_MS = 600_000;

export interface ReleaseName {
  name: string;
  namespace: string;
}

const historySchema = z.array(z.object({ revision: z.number(), status: z.string() }));
const valuesSchema = z.record(z.string(), z.unknown()).nullable();

export function objectsIn(yaml: string): Manifest[] {
  return parseAllDocuments(yaml).flatMap((document) => manifestSchema.nullable().parse(document.toJS()) ?? []);
}

export class Helm {
  /** Helm's flags for the values, of which later ones win. */
  #values: string[] = [];
  #scratch: string | undefined;
  #rendered: Promise<string> | undefined;

  private constructor(
    readonly program: HelmProgram,
    readonly release: ReleaseName,
    private readonly cluster: ClusterChoice & Capabilities,
  ) {}

  static async open(release: ReleaseName, cluster: ClusterChoice & Capabilities, signal: AbortSignal): Promise<Helm> {
    if (release.name.startsWith('-'))
      throw new Error(`"${release.name}" cannot be a release's name, since Helm would take it for a flag`);
    return new Helm(await findHelm(signal), release, cluster);
  }

  /** The rollback or uninstall command for the user to paste, for this Helm's version and the same cluster. */
  commandToUndo(revision: number | undefined): string {
    const { kubeconfig, context } = this.cluster;
    const words = [this.program.command, ...this.#undoing(revision), `--namespace=${this.release.namespace}`];
    const variable = kubeconfig && kubeconfig !== process.env.KUBECONFIG ? `KUBECONFIG=${shellQuote(kubeconfig)} ` : '';
    return variable + [...words, ...(context ? [`--kube-context=${context}`] : [])].map(shellQuote).join(' ');
  }

  addFlags(flags: string[]): void {
    this.#values = [...this.#values, ...flags];
    this.#rendered = undefined;
  }

  /** Adds base values, which all other values override. */
  startFrom(values: object): void {
    const dir = (this.#scratch ??= mkdtempSync(join(tmpdir(), 'podtender-values-')));
    process.once('exit', () => rmSync(dir, { recursive: true, force: true }));
    const file = join(dir, `${this.#values.length}.json`);
    writeFileSync(file, JSON.stringify(values));
    this.#values = [`--values=${file}`, ...this.#values];
    this.#rendered = undefined;
  }

  /** Oldest first, and empty when there is no such release. */
  async history(): Promise<z.infer<typeof historySchema>> {
    try {
      return historySchema.parse(JSON.parse(await this.#run('history', this.release.name, '--output=json')));
    } catch (error) {
      if (messageOf(error).includes('release: not found')) return [];
      throw error;
    }
  }

  /** The user-supplied values of a revision, without the chart's defaults. */
  async valuesOf(revision: number): Promise<Record<string, unknown>> {
    const text = await this.#run('get', 'values', this.release.name, `--revision=${revision}`, '--output=json');
    return valuesSchema.parse(JSON.parse(text)) ?? {};
  }

  /** Renders the chart without contacting a cluster. */
  template(): Promise<string> {
    const { kubeVersion, apiVersions } = this.cluster;
    const flags = [`--kube-version=${kubeVersion}`, ...apiVersions.map((each) => `--api-versions=${each}`)];
    return (this.#rendered ??= this.#run('template', this.release.name, CHART, ...flags, ...this.#values));
  }

  /** Whether an upgrade would change nothing. */
  async isUpToDate(): Promise<boolean> {
    const schema = z.object({ manifest: z.string(), config: valuesSchema.default({}) });
    const [planned, deployed] = await Promise.all([
      this.#upgrade('--dry-run=server', '--output=json'),
      this.#run('status', this.release.name, '--output=json'),
    ]);
    return isDeepStrictEqual(schema.parse(JSON.parse(planned)), schema.parse(JSON.parse(deployed)));
  }

  async apply(): Promise<void> {
    await this.#upgrade();
  }

  /** Goes back to a revision, or with none removes the release. */
  async undo(revision: number | undefined): Promise<void> {
    await this.#run(...this.#undoing(revision));
  }

  #undoing(revision: number | undefined): string[] {
    const { name } = this.release;
    return revision === undefined
      ? // Skip the uninstall hook: it would refuse while any Migrator exists, or hang if its image cannot be pulled.
        ['uninstall', name, '--ignore-not-found', '--no-hooks']
      : ['rollback', name, String(revision), ...this.#applyFlags];
  }

  /** Helm 4's server-side apply fails on any field that `kubectl scale` or `edit` has set. This patches as Helm 3 does. */
  get #applyFlags(): string[] {
    return this.program.major >= 4 ? ['--server-side=false'] : [];
  }

  #upgrade(...flags: string[]): Promise<string> {
    const all = [...this.#applyFlags, '--reset-values', ...this.#values, ...flags];
    return this.#run('upgrade', '--install', this.release.name, CHART, ...all);
  }

  /** Runs Helm without an abort signal, since interrupting it would leave the release pending. */
  async #run(...args: string[]): Promise<string> {
    const { kubeconfig, context } = this.cluster;
    // Helm's own variables could send it to another cluster than the one that was checked.
    const own = Object.entries(process.env).filter(([name]) => !name.startsWith('HELM_KUBE'));
    const env = { ...Object.fromEntries(own), KUBECONFIG: kubeconfig, HELM_KUBECONTEXT: context };
    return run([this.program.command, ...args, `--namespace=${this.release.namespace}`], {
      env,
      timeout: TIMEOUT_MS,
    }).catch((error: unknown) => {
      const said = messageOf(error).replace(/^.*?Error: |execution error at \(.*?\): | ?Use --debug flag.*/g, '');
      throw new Error(`Helm: ${said}`);
    });
  }
}
