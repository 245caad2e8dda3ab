// The chart that came with this command, and one release of it, through Helm itself.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@podtender/async';
import type { ClusterChoice } from '@podtender/kube';
import { Programs, run } from '@podtender/programs';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { manifestSchema, type Manifest } from '../check/manifests.ts';
import { warn } from '../output.ts';
import { DIST_DIR } from '../services.ts';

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
    private readonly program: string,
    readonly release: ReleaseName,
    private readonly cluster: ClusterChoice,
  ) {}

  static async open(release: ReleaseName, cluster: ClusterChoice, signal: AbortSignal): Promise<Helm> {
    const programs = new Programs({ progress: warn, signal });
    await programs.ensure(['helm']);
    return new Helm(programs.path('helm'), release, cluster);
  }

  addFlags(flags: string[]): void {
    this.#values = [...this.#values, ...flags];
    this.#rendered = undefined;
  }

  /** Values that everything else overrides. */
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

  /** Those that were given to it, without the chart's defaults. */
  async valuesOf(revision: number): Promise<Record<string, unknown>> {
    const text = await this.#run('get', 'values', this.release.name, `--revision=${revision}`, '--output=json');
    return valuesSchema.parse(JSON.parse(text)) ?? {};
  }

  /** Needs no cluster, and looks nothing up in one. */
  template(): Promise<string> {
    return (this.#rendered ??= this.#run('template', this.release.name, CHART, ...this.#values));
  }

  /** Whether an upgrade would give what is deployed. */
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
    const { name } = this.release;
    await (revision === undefined
      ? this.#run('uninstall', name, '--ignore-not-found')
      : this.#run('rollback', name, String(revision)));
  }

  #upgrade(...flags: string[]): Promise<string> {
    return this.#run('upgrade', '--install', this.release.name, CHART, '--reset-values', ...this.#values, ...flags);
  }

  /** It is never interrupted, which would leave the release pending. */
  async #run(...args: string[]): Promise<string> {
    const { kubeconfig, context } = this.cluster;
    // Helm's own variables could send it to another cluster than the one that was checked.
    const own = Object.entries(process.env).filter(([name]) => !name.startsWith('HELM_KUBE'));
    const env = { ...Object.fromEntries(own), KUBECONFIG: kubeconfig, HELM_KUBECONTEXT: context };
    return run([this.program, ...args, `--namespace=${this.release.namespace}`], { env, timeout: TIMEOUT_MS }).catch(
      (error: unknown) => {
        const said = messageOf(error).replace(/^.*?Error: |execution error at \(.*?\): | ?Use --debug flag.*/g, '');
        throw new Error(`Helm: ${said}`);
      },
    );
  }
}
