import type { Term } from '@podtender/kube';
import type { Reporter, ServiceContext } from '@podtender/service';
import type { Settings } from './config.ts';

/** The replica that writes, during one term. */
export interface LeaderContext extends ServiceContext<Settings> {
  term: Term;
  reporter: Reporter;
}
