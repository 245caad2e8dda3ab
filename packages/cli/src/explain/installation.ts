// Whether podtender is installed and running, and with which sidecar rules.
import { messageOf, TimedOut } from '@podtender/async';
import type { Bus } from '@podtender/bus';
import { DISK_LOOK_UPS, firstIssue } from '@podtender/contracts';
import { once, type Podtender, type Sources } from '@podtender/diagnosis';
import { ApiReader, type ApiReaderOptions } from '@podtender/diagnosis/api-reader';
import type { Kube } from '@podtender/kube';
import { parseSettings } from '@podtender/runtime/settings';
import { dryRunSetting, policyOf, policySettings, ruleEntrySchema, type Policy } from '@podtender/sidecars';
import * as z from 'zod';
import { loadBus } from '../load-bus.ts';
import { findRelease, NotInstalled, type Release } from '../release.ts';

/** The release's description of itself, from the ConfigMap by which the CLI finds it. */
const describedSchema = z.object({
  services: z.array(z.string()),
  namespaces: z.array(z.string()),
  sidecarRules: z.array(ruleEntrySchema),
  /** The unmounter's environment variables that affect its decisions. */
  sidecarSettings: z.record(z.string(), z.string()),
});
type Described = z.infer<typeof describedSchema>;

export interface Discovery {
  release?: Release;
  described?: Described | undefined;
  /** The search was allowed, and found no release. */
  absent?: boolean;
  /** Why the release's own rules are not known. */
  doubt?: string;
}

const DECIDING = { ...policySettings, dryRun: dryRunSetting };

/** The command's own flags and variables win over the release's. */
function decidingSettings(described: Described | undefined, flags: string[], env: NodeJS.ProcessEnv) {
  const given = parseSettings(DECIDING, flags, { ...described?.sidecarSettings, ...env });
  const sidecarRulesFile = given.sidecarRulesFile ?? described?.sidecarRules;
  return { policy: policyOf({ ...given, sidecarRulesFile }), dryRun: given.dryRun };
}

/** An invalid rule must not stop the command, since such a release is the one that needs explaining. */
function describe({ description }: Release): Pick<Discovery, 'described' | 'doubt'> {
  if (description === undefined) return { doubt: 'the release is older than this command' };
  try {
    const described = describedSchema.parse(JSON.parse(description));
    decidingSettings(described, [], {});
    return { described };
  } catch (error) {
    return { doubt: `the release's are wrong: ${error instanceof z.ZodError ? firstIssue(error) : messageOf(error)}` };
  }
}

export async function discover(kube: Kube, ownNamespace: string | undefined): Promise<Discovery> {
  try {
    const release = await findRelease(kube, ownNamespace);
    return { release, ...describe(release) };
  } catch (error) {
    if (error instanceof TimedOut) throw error;
    return error instanceof NotInstalled ? { absent: true } : { doubt: messageOf(error) };
  }
}

export type ApiSources = Sources & { reader: ApiReader };

const ANSWER_WINDOW_MS = 750;

export class Installation implements Podtender {
  readonly policy: Policy;
  readonly dryRun: boolean;
  readonly #replicas = once(async (service) =>
    this.bus
      ? (await loadBus()).askEveryReplica(this.bus, service, ANSWER_WINDOW_MS).catch(() => undefined)
      : undefined,
  );

  constructor(
    private readonly found: Discovery,
    flags: string[],
    readonly bus?: Bus,
  ) {
    const { policy, dryRun } = decidingSettings(found.described, flags, process.env);
    [this.policy, this.dryRun] = [policy, dryRun];
  }

  get installed(): boolean | undefined {
    if (this.found.release ?? this.bus) return true;
    return this.found.absent ? false : undefined;
  }

  /** The sources for one diagnosis of a namespace, or of all namespaces. */
  sourcesIn(kube: Kube, namespace: string | undefined, signal: AbortSignal, options?: ApiReaderOptions): ApiSources {
    const reader = new ApiReader(kube, namespace, signal, options);
    return { reader, podtender: this, now: kube.now(), quotesOutput: true };
  }

  async leaseOf(volume: string): ReturnType<Podtender['leaseOf']> {
    return this.bus && (await loadBus()).ask(this.bus, DISK_LOOK_UPS.disk, { volume }).catch(() => undefined);
  }

  async whyIdle(service: string, namespace: string): Promise<string | undefined> {
    if (this.installed === false) return 'podtender is not installed here; install its chart.';
    const { services = [service], namespaces = [] } = this.found.described ?? {};
    if (!services.includes(service)) return `podtender's ${service} is switched off; enable it in the chart's values.`;
    if (namespace && namespaces.length > 0 && !namespaces.includes(namespace))
      return `podtender does not look after the namespace ${namespace}; add it to the chart's namespaces.`;
    const replicas = await this.#replicas(service);
    if (replicas?.length === 0) return `podtender's ${service} does not answer; see: podtender status`;
    const wait = replicas?.every(({ ready }) => !ready) ? replicas[0]?.waitingFor[0] : undefined;
    return wait && `podtender's ${service} is waiting for ${wait}`;
  }
}
