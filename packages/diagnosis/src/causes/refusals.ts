// The next step when the API server refuses what a controller tries to create.
import { stringMap } from '@podtender/contracts';
import { formatQuantity, parseQuantity } from '@podtender/kube';
import * as z from 'zod';
import { kubectl, patch, type Found, type Sources } from '../finding.ts';
import { anyObjectSchema, type Metadata } from '../objects.ts';
import { UNSEEN } from '../reader.ts';

const QUOTAS = { apiVersion: 'v1', plural: 'resourcequotas' };
const ACCOUNTS = { apiVersion: 'v1', plural: 'serviceaccounts' };
const amounts = stringMap.default({});
const quotaSchema = z.object({
  spec: z.object({ hard: amounts }),
  status: z.object({ used: amounts }).prefault({}),
});

/** The workload whose controller was refused, and how many objects it has yet to make. */
export interface Refused {
  kind: string;
  metadata: Metadata;
  missing: number;
}

type Advice = Pick<Found, 'next'> & Partial<Found>;

function amountsIn(text: string): Map<string, bigint> {
  return new Map(
    text
      .split(',')
      .map((pair) => pair.split('='))
      .map(([name = '', amount = '']) => [name, parseQuantity(amount) ?? 0n]),
  );
}

/**
 * Advice for a refusal whose cause is already fixed: the controller backs off for up to 16 minutes before it retries.
 */
function alreadyFixed(news: string, why: string, { kind, metadata }: Refused, { now }: Sources): Advice {
  const annotation = `podtender.io/retried-at=${new Date(now).toISOString().slice(0, 19)}Z`;
  const summary = `${news}, and the controller has not tried again yet.`;
  const next = [
    'It backs off for up to 16 minutes. To make it try now:',
    kubectl('annotate', kind, metadata, '--overwrite', annotation),
  ];
  return { why: `${summary} Its last try: ${why}`, summary, next };
}

async function forQuota(message: string, refused: Refused, sources: Sources): Promise<Advice | undefined> {
  const [, name, requested = '', usedThen = ''] =
    /exceeded quota: ([^,]+), requested: (\S+), used: (\S+), limited/.exec(message) ?? [];
  if (!name) return undefined;
  const named = { namespace: refused.metadata.namespace, name };
  const quota = await sources.reader.get(QUOTAS, quotaSchema, named);
  if (!quota) return alreadyFixed(`The quota ${name} is gone now`, message, refused, sources);
  const present = (map: Record<string, string>): Map<string, bigint> =>
    amountsIn(
      Object.entries(map)
        .map((pair) => pair.join('='))
        .join(),
    );
  const used = quota === UNSEEN ? amountsIn(usedThen) : present(quota.status.used);
  const wanted = [...amountsIn(requested)];
  const totalOf = (resource: string, amount: bigint): bigint => (used.get(resource) ?? 0n) + amount;
  const limits = quota === UNSEEN ? undefined : present(quota.spec.hard);
  if (limits && wanted.every(([resource, each]) => totalOf(resource, each) <= (limits.get(resource) ?? Infinity)))
    return alreadyFixed(`The quota ${name} has room now`, message, refused, sources);
  const hard = wanted.map(
    ([resource, each]) =>
      [resource, formatQuantity(resource, totalOf(resource, each * BigInt(refused.missing)))] as const,
  );
  const raise = patch('resourcequota', named, { spec: { hard: Object.fromEntries(hard) } });
  return { next: ['Free some of that quota, or raise it:', raise], root: `quota ${name}` };
}

async function forAccount(message: string, refused: Refused, sources: Sources): Promise<Advice | undefined> {
  const [, name] = /serviceaccount "([^"]+)" not found/.exec(message) ?? [];
  if (!name) return undefined;
  const named = { namespace: refused.metadata.namespace, name };
  const account = await sources.reader.get(ACCOUNTS, anyObjectSchema, named);
  if (account && account !== UNSEEN)
    return alreadyFixed(`The ServiceAccount ${name} exists now`, message, refused, sources);
  const next = ['Correct serviceAccountName, or create the account:', kubectl('create', 'serviceaccount', named)];
  return { next, root: `serviceaccount ${name}` };
}

const REMEDIES: [RegExp, string][] = [
  [
    /failed quota: ([^:]+): must specify/,
    'The quota $1 counts those resources. Give each container a value for them, or add a LimitRange with defaults.',
  ],
  [
    /violates PodSecurity "([^"]+)"/,
    "Change the template to meet the $1 standard, or the namespace's label pod-security.kubernetes.io/enforce.",
  ],
  [/failed calling webhook "([^"]+\.podtender\.io)"/, "podtender's injector does not answer; see: podtender check"],
  [/webhook "([^"]+\.podtender\.io)" denied/, "Apply the pod's Migrator, or give the template what that asks for."],
  [
    /failed calling webhook "([^"]+)"/,
    'The webhook $1 does not answer. Bring its pods back. If its owner is gone, delete its configuration, which turns off everything that it enforces.',
  ],
  [
    /admission webhook "([^"]+)" denied/,
    'Change the template as the webhook $1 asks, or get an exception from its owner.',
  ],
  [
    /ValidatingAdmissionPolicy '([^']+)'/,
    'Change the template as the policy $1 asks, or get an exception from its owner.',
  ],
  [/(?:maximum|minimum) \S+ usage per|request ratio per/, "Bring its resources within the namespace's LimitRange."],
  [/no PriorityClass with name (\S+)/, 'Create the PriorityClass $1, or correct priorityClassName.'],
  [/RuntimeClass "([^"]+)" not found/, 'Create the RuntimeClass $1, or correct runtimeClassName.'],
  [/being terminated/, 'Its namespace is being deleted, so nothing can be made there.'],
];

export async function refusal(why: string, refused: Refused, sources: Sources): Promise<Found> {
  const [known] = REMEDIES.flatMap(([sign, remedy]) => sign.exec(why)?.[0].replace(sign, remedy) ?? []);
  return {
    cause: 'pods-refused',
    concerns: /webhook "[^"]+\.podtender\.io"/.test(why) ? 'podtender' : 'kubernetes',
    why,
    summary: why.replace(
      /^FailedCreate: (\(combined from similar events\): )?(Error creating: )?(pods? "[^"]*" is forbidden: )?/,
      'Its pods are refused: ',
    ),
    next: [known ?? 'Correct that in the template.'],
    ...((await forQuota(why, refused, sources)) ?? (await forAccount(why, refused, sources))),
  };
}
