// An application's pods as they are stored: in pages, so that one pod's change rewrites a bounded message.
import { hash } from 'node:crypto';
import { APPLICATION_PODS, applicationObjectSchema, stateSubject } from '@podtender/contracts';
import * as z from 'zod';
import type { Group } from '../application-index.ts';
import { memberSchema, type Member } from '../member.ts';

const PODS_PER_PAGE = 200;

export const podPageSchema = z.object({
  object: z.object({ namespace: z.string(), id: z.string(), page: z.number(), pods: z.array(memberSchema) }),
});

/** An application's state also says how many pages there may be. */
export const storedApplicationSchema = applicationObjectSchema.extend({ podPages: z.number() });
export type StoredApplication = z.infer<typeof storedApplicationSchema>;

interface Named {
  namespace: string;
  id: string;
}

/** A synthetic uid: applications are not Kubernetes objects, but every object on the bus needs one. */
export function uidOf({ namespace, id }: Named): string {
  return hash('sha256', `${namespace}/${id}`).slice(0, 32);
}

function pageName(application: Named, page: number): string {
  return `${uidOf(application)}-${page}`;
}

export function pageSubject(application: Named, page: number): string {
  return stateSubject(APPLICATION_PODS, { namespace: application.namespace, name: pageName(application, page) });
}

export function pageText({ namespace, id }: Named, page: number, pods: Member[]): string {
  const name = pageName({ namespace, id }, page);
  return JSON.stringify({ v: 1, object: { metadata: { name, namespace, uid: name }, namespace, id, page, pods } });
}

/** Gives each new pod a place on the first page with room, and marks that page as changed. Pods never move. */
export function paginate(group: Group): (Member[] | undefined)[] {
  const pages: (Member[] | undefined)[] = [];
  for (const { page, member } of group.pods) if (page !== undefined) (pages[page] ??= []).push(member);
  let open = 0;
  for (const tracked of group.pods) {
    if (tracked.page !== undefined) continue;
    while ((pages[open]?.length ?? 0) >= PODS_PER_PAGE) open++;
    tracked.page = open;
    (pages[open] ??= []).push(tracked.member);
    (group.changedPages ??= new Set()).add(open);
  }
  return pages;
}
