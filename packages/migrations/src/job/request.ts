// What a Job is made from.
import type { Pod } from '@podtender/contracts';
import type { Work } from '../api/work.ts';
import type { Template } from './template.ts';

export interface Model {
  /** As kubectl names it, such as `deployment/web`. */
  name: string;
  /** The pod as it is, or as it will be: with its node, its claims and what webhooks have changed. */
  pod: Template;
  /** What the pod is made from. For a pod that stands in, it is yet to be read, by way of `standIn`. */
  template?: Template | undefined;
  standIn?: Pod;
}

export interface JobRequest {
  release: string;
  model: Model;
  work: Work;
  revisions?: string[];
  rerun?: string | undefined;
  attempt?: string | undefined;
}
