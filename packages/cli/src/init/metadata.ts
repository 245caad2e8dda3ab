// The labels and annotations of the hook's pod that the Job's pod needs too.
import { isHookAnnotation } from './hooks.ts';
import { someOf } from './notes.ts';
import type { Comparison } from './pod.ts';
import { Redactor } from './secrets.ts';

/** Descriptive labels. Services select by these, so the Job's pod must not have them. */
const DESCRIPTIVE = /^(app\.kubernetes\.io\/.*|helm\.sh\/.*|app|chart|component|heritage|release|role|tier|version)$/;
const OF_THE_CLUSTER = /^(batch\.kubernetes\.io\/|controller-uid$|job-name$)/;
const OF_THE_RELEASE = /^(checksum\/|podtender\.io\/release-id$|migrations\.coderanger\.net\/)|checksum$/;
const OF_THE_SERVER = /^(prometheus\.io|kubectl\.kubernetes\.io)\//;

interface PodMetadata {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  inheritLabels: string[];
  inheritAnnotations: string[];
}

/**
 * Labels and annotations that the application also has are inherited, not copied, so they follow the chart's values.
 */
export function podMetadataFor({ step, model, inventory, notes }: Comparison): PodMetadata {
  const redactor = new Redactor(inventory);
  const split = (field: 'labels' | 'annotations', isLeftOut: (key: string) => boolean) => {
    const entries = Object.entries(step.owner.pod.metadata[field]).filter(([key]) => !isLeftOut(key));
    const inherited = entries.filter(([key, value]) => model.owner.pod.metadata[field][key] === value);
    const own = entries.filter((entry) => !inherited.includes(entry));
    const shown = own.map(([name, value]) => [name, redactor.variable({ name, value }).value ?? ''] as const);
    return [Object.fromEntries(shown), inherited.map(([key]) => key)] as const;
  };
  const [labels, inheritLabels] = split('labels', (key) => DESCRIPTIVE.test(key) || OF_THE_CLUSTER.test(key));
  const [annotations, inheritAnnotations] = split(
    'annotations',
    (key) => isHookAnnotation(key) || OF_THE_RELEASE.test(key) || OF_THE_SERVER.test(key),
  );
  const leftOut = Object.keys(step.owner.pod.metadata.labels).filter((key) => DESCRIPTIVE.test(key));
  if (leftOut.length > 0)
    notes.checks.push(
      `The Job's pod lacks the labels ${someOf(leftOut)}. If a NetworkPolicy needs one, add it to spec.labels.`,
    );
  return { labels, annotations, inheritLabels, inheritAnnotations };
}
