import type { KubeObject } from '@podtender/contracts';

export interface PodIdentity {
  namespace: string;
  name: string;
  uid: string;
}

/** The key includes the uid, so that a change to one pod never leads to an exec in another of the same name. */
export function podKey({ namespace, name, uid }: PodIdentity): string {
  return `${namespace}/${name}/${uid}`;
}

const KEY = /^[a-z0-9][-a-z0-9]{0,62}\/[a-z0-9][-.a-z0-9]{0,252}\/[\w-]{1,63}$/;

/** Undefined if the names are not valid for a pod, as in a forged message. */
export function identityOf({ namespace = '', name, uid }: KubeObject['metadata']): PodIdentity | undefined {
  return KEY.test(podKey({ namespace, name, uid })) ? { namespace, name, uid } : undefined;
}
