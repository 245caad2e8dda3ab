export interface PodIdentity {
  namespace: string;
  name: string;
  uid: string;
}

/** The uid is part of a key, so that news of one pod never leads to an exec in another of the same name. */
export function podKey({
  namespace = '',
  name,
  uid,
}: {
  namespace?: string | undefined;
  name: string;
  uid: string;
}): string {
  return `${namespace}/${name}/${uid}`;
}

const KEY = /^([a-z0-9][-a-z0-9]{0,62})\/([a-z0-9][-.a-z0-9]{0,252})\/([\w-]{1,63})$/;

/** Undefined for what can be no pod, as a forged message might name. */
export function parsePodKey(key: string): PodIdentity | undefined {
  const [, namespace, name, uid] = KEY.exec(key) ?? [];
  return namespace && name && uid ? { namespace, name, uid } : undefined;
}
