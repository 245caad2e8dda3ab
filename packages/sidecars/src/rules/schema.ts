// The form of a rule, as operators write it.
import { parseDuration } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { checkSelector } from '@podtender/kube';
import { lenientObject } from '@podtender/runtime/settings';
import * as z from 'zod';

const text = z.string().trim();
const upper = text.toUpperCase();

function oneOrMore<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value): unknown => (Array.isArray(value) ? value : [value]), z.array(item).min(1));
}

const TRUTH_VALUES = new Map(Object.entries({ true: true, yes: true, false: false, no: false }));

/** Converts numbers and booleans, which the rules file's parser leaves as text. */
function unquoted<T>(type: z.ZodType<T>): z.ZodType<T> {
  const read = (value: string): unknown =>
    Number.isFinite(Number(value || NaN)) ? Number(value) : (TRUTH_VALUES.get(value) ?? value);
  return z.preprocess((value) => (typeof value === 'string' ? read(value.trim().toLowerCase()) : value), type);
}

const WILDCARDS = '* stands for any text, and <n> for a number';
const namePattern = text.toLowerCase().regex(/^([-a-z0-9*]|<n>)+$/, `expected a name, in which ${WILDCARDS}`);
const imagePattern = text.regex(/^([-\w.:/@*]|<n>)+$/, `expected an image, in which ${WILDCARDS}`);

const selector = z
  .string('expected a selector as kubectl takes it, such as "team=data,!debug"')
  .superRefine(checkSelector);

const matchSchema = lenientObject({
  containers: oneOrMore(namePattern).optional(),
  images: oneOrMore(imagePattern).optional(),
  words: oneOrMore(imagePattern).optional(),
  namespaces: oneOrMore(namePattern).optional(),
  labels: selector.optional(),
  annotations: selector.optional(),
}).refine(({ containers, images }) => containers ?? images, 'name the `containers` or the `images` that are sidecars');
export type Match = z.infer<typeof matchSchema>;

const httpSchema = lenientObject({
  method: upper.pipe(z.enum(['POST', 'GET', 'PUT', 'DELETE'])).optional(),
  port: unquoted(z.int('expected a port number').min(1).max(65_535)),
  portFrom: lenientObject({ name: text.optional(), flag: text.optional(), env: text.optional() }).optional(),
  path: text.regex(/^\/[!-~]*$/, "expected a path such as /quit; the host is always the pod's loopback"),
  headers: z.record(z.string().regex(/^[-\w]+$/), z.coerce.string().regex(/^[ -~]*$/)).optional(),
});
export type HttpAction = z.infer<typeof httpSchema>;

const ACTIONS = ['preStop', 'unmount', 'exec', 'http', 'signal'] as const;
const SIGNALS = ['TERM', 'INT', 'QUIT', 'HUP', 'USR1', 'USR2'] as const;
const DURATION = 'expected a duration such as 30s or 5m';

const actionSchema = z.preprocess(
  (value) => (typeof value === 'string' ? { [value.trim()]: true } : value),
  lenientObject({
    preStop: unquoted(z.literal(true)).optional(),
    unmount: text
      .regex(/^(\/.*|\$\w+|fluid|rclone)$/, 'expected an absolute path, $VARIABLE, fluid or rclone')
      .optional(),
    exec: z
      .array(
        z.union([z.string(), z.number().transform(String)], 'expected a word; put it in quotes'),
        'expected a list of words, such as [nginx, -s, quit]',
      )
      .min(1)
      .optional(),
    http: httpSchema.optional(),
    signal: upper
      .transform((name) => name.replace(/^SIG/, ''))
      .pipe(z.enum(SIGNALS))
      .optional(),
    after: z
      .string(DURATION)
      .trim()
      .refine((value) => parseDuration(value), DURATION)
      .optional(),
  }).refine(
    (action) => ACTIONS.filter((name) => name in action).length === 1,
    `expected exactly one of ${ACTIONS.join(', ')}`,
  ),
);
export type Action = z.infer<typeof actionSchema>;

/** Whether an action applies to every container. Others are skipped where they are unsupported or unsafe. */
const alwaysApplies = ({ exec, unmount }: Action): boolean => exec !== undefined || unmount?.startsWith('/') === true;

const stopSchema = oneOrMore(actionSchema).superRefine((actions, context) => {
  actions.forEach(({ after }, index) => {
    const refuse = (message: string): void => context.addIssue({ code: 'custom', path: [index], message });
    if (index === 0 && after) refuse('the first action runs at once; put `after` on the one that follows it');
    if (!after && actions.slice(0, index).some(alwaysApplies))
      refuse('this action would never run; say with `after` when it takes over');
  });
});

const entrySchema = lenientObject({
  name: z
    .string('a rule needs a name')
    .trim()
    .toLowerCase()
    .regex(/^[a-z0-9][-a-z0-9]{0,62}$/, 'expected letters, digits and dashes'),
  enabled: unquoted(z.boolean()).optional(),
  match: oneOrMore(matchSchema).optional(),
  order: unquoted(z.int().min(0).max(100)).optional(),
  stop: stopSchema.optional(),
  stoppedBy: text.min(1).optional(),
  hint: text.max(500).optional(),
}).refine(({ stop, stoppedBy }) => !(stop && stoppedBy), 'give either `stop` or `stoppedBy`');
export type RuleEntry = z.infer<typeof entrySchema>;

/** One entry of the rules file. Its errors name the rule. */
export const ruleEntrySchema: z.ZodType<RuleEntry> = z.unknown().transform((value, context) => {
  const checked = entrySchema.safeParse(value);
  if (checked.success) return checked.data;
  const name = z.object({ name: z.string() }).safeParse(value).data?.name;
  context.addIssue({ code: 'custom', message: `${name ? `rule ${name}: ` : ''}${firstIssue(checked.error)}` });
  return z.NEVER;
});
