// Whether one service works, from its pods and from what it says on the bus.
import { VERSION, type ReplicaStatus } from '@podtender/contracts';
import { judgeHealth, type Health, type ServiceHealth } from '../health.ts';
import { failed, passed, warning, type Outcome } from './result.ts';

const isWaiting = ({ waitingFor }: ReplicaStatus): boolean => waitingFor.length > 0;

function isUnhealthy({ replicas }: ServiceHealth): boolean {
  return replicas.length === 0 || replicas.some((replica) => isWaiting(replica) || replica.troubles?.length);
}

function problemOf(service: ServiceHealth, { services, feeds, problems }: Health): string | undefined {
  const [first] = judgeHealth([service], feeds, Date.now()).problems;
  if (isUnhealthy(service)) return first;
  // A problem with a feed or the stream is reported under the watcher.
  if (service.name !== 'watcher') return undefined;
  return services.some(isUnhealthy) ? first : problems[0];
}

/** `ofPods` is what is wrong with its pods, if anything. Without `health`, the bus could not be asked. */
export function judgeService(name: string, ofPods: Outcome | undefined, health: Health | undefined): Outcome {
  if (!health) return ofPods ?? passed('its pods are ready');
  const service = health.services.find((each) => each.name === name);
  // Prefer a running service's own report of what it waits for; otherwise report the trouble with its pods.
  if (ofPods && !service?.replicas.some(isWaiting)) return ofPods;
  if (!service?.replicas.length)
    return failed('no replica answers', 'Scale it up, or apply the release again: podtender install');
  const problem = problemOf(service, health);
  if (problem) return failed(problem, 'Fix that. For more: podtender status');
  const { replicas } = service;
  const other = replicas.find(({ version }) => version !== VERSION)?.version;
  const ready = `${replicas.length} ${replicas.length === 1 ? 'replica is' : 'replicas are'} ready`;
  return other
    ? warning(`${ready}, of version ${other}; this command is ${VERSION}`, 'To upgrade: podtender install')
    : passed(ready);
}
