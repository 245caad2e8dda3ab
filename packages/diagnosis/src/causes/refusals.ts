// The next step when the API server refuses what a controller tries to create.
import { formatQuantity, parseQuantity } from '@podtender/kube';
import { kubectl, patch, type Found } from '../finding.ts';

function amountsIn(text: string): Map<string, bigint> {
  return new Map(
    text
      .split(',')
      .map((pair) => pair.split('='))
      .map(([name = '', amount = '']) => [name, parseQuantity(amount) ?? 0n]),
  );
}

function forQuota(message: string, namespace: string, missing: number): string[] | undefined {
  const [, name, requested = '', used = ''] =
    /exceeded quota: ([^,]+), requested: (\S+), used: (\S+), limited/.exec(message) ?? [];
  if (!name) return undefined;
  const hard = [...amountsIn(requested)].map(([resource, each]) => {
    const total = (amountsIn(used).get(resource) ?? 0n) + each * BigInt(missing);
    return [resource, formatQuantity(resource, total)] as const;
  });
  return [
    'Free some of that quota, or raise it:',
    patch('resourcequota', { namespace, name }, { spec: { hard: Object.fromEntries(hard) } }),
  ];
}

function forAccount(message: string, namespace: string): string[] | undefined {
  const [, name] = /serviceaccount "([^"]+)" not found/.exec(message) ?? [];
  return name
    ? ['Correct serviceAccountName, or create the account:', kubectl('create', 'serviceaccount', { namespace, name })]
    : undefined;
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
    'The webhook $1 does not answer. Bring its pods back. If its owner is gone, delete its configuration, which ends all that it enforces.',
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

/** `missing` is how many such objects the controller has yet to make. */
export function refusal(why: string, namespace: string, missing: number): Found {
  const known = REMEDIES.flatMap(([sign, remedy]) => sign.exec(why)?.[0].replace(sign, remedy) ?? []);
  const next = forQuota(why, namespace, missing) ??
    forAccount(why, namespace) ?? [known[0] ?? 'Correct that in the template.'];
  return {
    cause: 'pods-refused',
    concerns: /webhook "[^"]+\.podtender\.io"/.test(why) ? 'podtender' : 'kubernetes',
    why,
    next,
  };
}
