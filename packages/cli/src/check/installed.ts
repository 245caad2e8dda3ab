// Whether an installed release works.
import { messageOf, sleep } from '@podtender/async';
import type { Bus } from '@podtender/bus';
import { judge, TYPES } from '@podtender/diagnosis';
import { listAll, pathOf } from '@podtender/kube';
import * as z from 'zod';
import { connecting, type ClusterSession } from '../connect.ts';
import { Installation } from '../explain/installation.ts';
import { readHealth, type Health } from '../health.ts';
import { allReadySince, podsOfRelease, releaseSelector } from '../install/release-pods.ts';
import { findRelease, MayNotLook, NotInstalled, withReleaseBus, type Release } from '../release.ts';
import { clusterChecks } from './cluster.ts';
import { manifestSchema, servicesIn, targetsIn, type Manifest } from './manifests.ts';
import { attempt, failed, passed, type Outcome, type Result } from './result.ts';
import { lacking, mayNot } from './permissions.ts';
import { judgeService } from './service.ts';
import { checkWebhook, NO_INJECTOR } from './webhook.ts';

const NATS_TIMEOUT_MS = 5000;
const WARM_UP_MS = 20_000;
const WORKLOADS = { Deployment: TYPES.deployment, StatefulSet: TYPES.statefulset, DaemonSet: TYPES.daemonset };
const ASK = "Ask to be in the chart's cli.subjects, and for the role view in podtender's namespace.";

async function workloadsOf(release: Release, { kube }: ClusterSession): Promise<Manifest[]> {
  const labelSelector = releaseSelector(release);
  const lists = Object.entries(WORKLOADS).map(([kind, type]) =>
    listAll(kube, { path: pathOf(type, release.namespace), labelSelector }, (item) => ({
      ...manifestSchema.omit({ apiVersion: true, kind: true }).parse(item),
      ...{ apiVersion: type.apiVersion, kind },
    })),
  );
  return (await Promise.all(lists)).flat();
}

/** What is wrong with the workload's pods; undefined when all are up. */
async function troubleOfPods(
  workload: Manifest | undefined,
  namespace: string,
  { kube, signal }: ClusterSession,
): Promise<Outcome | undefined> {
  const [target] = targetsIn(workload ? [workload] : [], namespace);
  if (!target) return undefined;
  const { outcome, explanation } = await judge(
    target,
    { until: 'rollout', acceptsOnDelete: true },
    new Installation({}, []).sourcesIn(kube, namespace, signal),
  );
  if (outcome === 'done') return undefined;
  const { why = explanation.state ?? '', next = [] } = explanation.findings[0] ?? {};
  return failed(
    why,
    [
      ...next.map((step) => step.trim()),
      `For more: podtender explain -n ${namespace} ${target.kind}/${target.name}`,
    ].join(' '),
  );
}

/** A pod is Ready before its services have caught up with the bus, so a check right after an upgrade gives them a moment. */
async function healthOnceStarted(bus: Bus, release: Release, { kube, signal }: ClusterSession): Promise<Health> {
  const readySince = allReadySince(await podsOfRelease(kube, release)) ?? 0;
  const deadline = Math.min(readySince, Date.now()) + WARM_UP_MS;
  for (;;) {
    const health = await readHealth(bus, signal);
    if (health.healthy || Date.now() >= deadline) return health;
    await sleep(500, signal);
  }
}

async function serviceChecks(release: Release, objects: Manifest[], session: ClusterSession): Promise<Result[]> {
  const { namespace, description = '{}' } = release;
  let health: Health | undefined;
  const nats = await attempt('nats', async () => {
    const trouble = await troubleOfPods(
      objects.find(({ kind }) => kind === 'StatefulSet'),
      namespace,
      session,
    );
    if (trouble) return trouble;
    const read = connecting(
      NATS_TIMEOUT_MS,
      async (bus) => void (health = await healthOnceStarted(bus, release, session)),
    );
    const remedy = release.pods
      ? `See its log: kubectl logs -n ${namespace} ${release.pods[0] ?? ''}`
      : "Check nats.external in the chart's values, and that this machine can reach it.";
    return withReleaseBus(session.kube, release, read).then(
      () => passed('it answers'),
      (error: unknown) => failed(messageOf(error), remedy),
    );
  });
  const described = z.object({ services: z.array(z.string()).default([]) }).parse(JSON.parse(description)).services;
  const services = [...new Set([...described, ...servicesIn(objects)])].map((service) =>
    attempt(service, async () => {
      const workload = objects.find((object) => servicesIn([object]).includes(service));
      if (!workload) return failed('its workload is gone', 'Apply the release again: podtender install');
      return judgeService(service, await troubleOfPods(workload, namespace, session), health);
    }),
  );
  return [nats, ...(await Promise.all(services))];
}

export async function installedChecks(namespace: string | undefined, session: ClusterSession): Promise<Result[]> {
  const { kube } = session;
  const release = await findRelease(kube, namespace).catch((error: unknown): Result => {
    if (error instanceof MayNotLook)
      return {
        name: 'rights',
        ...failed(
          "you lack permission to list ConfigMaps, so podtender's release cannot be found",
          `${ASK} Then pass -n.`,
        ),
      };
    if (!(error instanceof NotInstalled)) throw error;
    return {
      name: 'installed',
      ...failed(
        `podtender is not installed in ${namespace ?? 'this cluster'}`,
        'Run `podtender check --pre`, then `podtender install --registry REGISTRY`.',
      ),
    };
  });
  if ('status' in release) return [release];
  const inside = { namespace: release.namespace };
  const missing = await lacking(kube, [
    ...Object.values(WORKLOADS).map(({ plural }) => ({ ...inside, verb: 'list', group: 'apps', resource: plural })),
    { ...inside, verb: 'list', resource: 'pods' },
    { ...inside, verb: 'get', resource: 'secrets', name: release.secret },
    ...(release.pods ?? []).map((name) => ({ ...inside, verb: 'create', resource: 'pods/portforward', name })),
  ]);
  if (missing.length > 0) return [{ name: 'rights', ...failed(mayNot(missing), ASK) }];
  const objects = await workloadsOf(release, session);
  const [cluster, webhook, services] = await Promise.all([
    clusterChecks(kube, objects, release),
    checkWebhook(kube, release),
    serviceChecks(release, objects, session),
  ]);
  // A call to an injector that is not up fails just as it does behind a firewall.
  const lacksInjector = services.some(({ name, status }) => name === 'injector' && status === 'failed');
  return [
    ...cluster.toSpliced(1, 0, { name: 'rights', ...passed(`you may look at the release in ${release.namespace}`) }),
    webhook.status === 'failed' && lacksInjector ? { ...webhook, remedy: NO_INJECTOR } : webhook,
    ...services,
  ];
}
