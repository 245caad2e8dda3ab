// What a Job is made from.
import type { Pod } from '@podtender/contracts';
import type { Work } from '../api/work.ts';
import type { Template } from './template.ts';

export interface Model {
  /** As kubectl names it, such as `deployment/web`. */
  name: string;
  /** The pod as it is, or as it will be: with its node, its claims and what webhooks have changed. */
  pod: Template;
  /** The pod's template. If the model is a live pod, the runner reads it later from the owner of `standIn`. */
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
