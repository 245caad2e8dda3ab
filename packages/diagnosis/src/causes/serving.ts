// What is wrong with a pod whose status looks healthy, which only its Events show.
import type { Finding, Found, Sources } from '../finding.ts';
import { claimsOf, type Pod } from '../objects.ts';
import { failingLivenessProbes } from './probes.ts';

/** The disk-attacher's Warnings about a mounted disk. */
export const DISK_TROUBLE: RegExp = /^Volume(Failed|Stalled)$/;

async function diskTrouble(pod: Pod, { reader }: Sources): Promise<Found[]> {
  if (claimsOf(pod).length === 0 || !(await reader.warning(pod.metadata, DISK_TROUBLE))) return [];
  const events = (await reader.events(pod.metadata)).filter(({ reason }) =>
    /^Volume(Failed|Stalled|Resumed)$/.test(reason),
  );
  const latest = new Map(events.map((event) => [/disk (\S+)/.exec(event.message)?.[1], event]));
  return [...latest.values()].flatMap(({ reason, message, firstTime: since }): Found[] => {
    const [why = '', remedy] = message.split(/(?<=\.) (?=Delete the pod)/);
    const found = { concerns: 'podtender' as const, why, since };
    if (reason === 'VolumeFailed') return [{ ...found, cause: 'disk-failed', next: remedy ? [`${remedy}.`] : [] }];
    const next = ['It resumes by itself once that is over. If it lasts, see: podtender status'];
    return reason === 'VolumeStalled' ? [{ ...found, cause: 'disk-stalled', next, passing: true }] : [];
  });
}

export async function servingCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (pod.status.phase !== 'Running' || pod.metadata.deletionTimestamp) return [];
  const found = await Promise.all([diskTrouble(pod, sources), failingLivenessProbes(pod, sources)]);
  return found.flat().map((each) => ({ concerns: 'kubernetes', next: [], ...each }));
}
