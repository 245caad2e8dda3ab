// Reading kubeconfigs as kubectl does. client-node parses them, and what it overlooks is read here.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, readSmallFile } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { parse } from 'yaml';
import * as z from 'zod';
import { execConfigSchema, type ExecConfig } from './exec-plugin.ts';

export interface ClusterChoice {
  /** One file, or several as in KUBECONFIG. Without it, the pod's ServiceAccount is used. */
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

/** The kubeconfig that kubectl would use. */
export function defaultKubeconfig(): string {
  return process.env.KUBECONFIG || join(homedir(), '.kube', 'config');
}

const userSchema = z.object({
  tokenFile: z.string().nullish(),
  exec: z.unknown().optional(),
  'as-uid': z.string().nullish(),
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});
const clusterSchema = z.object({
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown() })).nullish(),
});
const overlookedSchema = z.object({
  users: z.array(z.object({ name: z.string(), user: userSchema.nullish() })).nullish(),
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema.nullish() })).nullish(),
});

interface File extends z.infer<typeof overlookedSchema> {
  config: KubeConfig;
  dir: string;
}

export interface Context {
  /** With the context chosen, and without its exec plugin. */
  config: KubeConfig;
  exec?: ExecConfig | undefined;
  /** What the cluster's entry holds for an exec plugin. */
  execExtension?: unknown;
  impersonation: Record<string, string | string[]>;
}

const MAX_FILE_MIB = 16;

function readFile(file: string): File {
  const config = new KubeConfig();
  const text = readSmallFile(file, MAX_FILE_MIB, 'a kubeconfig').toString();
  const dir = dirname(file);
  config.loadFromString(text);
  config.makePathsAbsolute(dir);
  const overlooked = overlookedSchema.parse(parse(text));
  config.users = config.users.map((user) => {
    const tokenFile = overlooked.users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    // client-node reads a token file only through the auth provider that it uses in a pod.
    const fromFile = tokenFile && { authProvider: { config: { tokenFile: resolve(dir, tokenFile) } } };
    return { ...user, exec: undefined, ...fromFile };
  });
  return { ...overlooked, config, dir };
}

/** As kubectl merges: missing files are skipped, and the first file to name a thing wins. */
function readFiles(paths: string): { merged: KubeConfig; files: File[] } {
  const files = paths
    .split(delimiter)
    .filter((file) => existsSync(file))
    .map(readFile);
  if (files.length === 0) throw new Error('there is no such file');
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: files.flatMap(({ config }) => config.clusters),
    users: files.flatMap(({ config }) => config.users),
    contexts: files.flatMap(({ config }) => config.contexts),
    currentContext: files.find(({ config }) => config.currentContext)?.config.currentContext ?? '',
  });
  return { merged, files };
}

export function contextsIn(kubeconfig: string): string[] {
  return readFiles(kubeconfig).merged.contexts.map(({ name }) => name);
}

function impersonationOf(user: z.infer<typeof userSchema>): Context['impersonation'] {
  const extra = Object.entries(user['as-user-extra'] ?? {});
  return {
    ...(user['as-uid'] && { 'Impersonate-Uid': user['as-uid'] }),
    ...(user['as-groups']?.length && { 'Impersonate-Group': user['as-groups'] }),
    ...Object.fromEntries(extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values])),
  };
}

function contextOf(config: KubeConfig, files: File[]): Context {
  const chosen = config.getContextObject(config.currentContext);
  const users = files.flatMap(({ users, dir }) => (users ?? []).map((entry) => ({ ...entry, dir })));
  const { user, dir = '' } = users.find(({ name }) => name === chosen?.user) ?? {};
  const { cluster } =
    files.flatMap(({ clusters }) => clusters ?? []).find(({ name }) => name === chosen?.cluster) ?? {};
  const exec = user?.exec ? execConfigSchema.parse(user.exec) : undefined;
  return {
    config,
    // A bare name is looked up on PATH, and any other is relative to the file.
    exec: exec && /[/\\]/.test(exec.command) ? { ...exec, command: resolve(dir, exec.command) } : exec,
    execExtension: cluster?.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
    impersonation: impersonationOf(user ?? {}),
  };
}

export function loadContext({ kubeconfig, context }: ClusterChoice): Context {
  if (kubeconfig === undefined) {
    const config = new KubeConfig();
    config.loadFromCluster();
    return { config, impersonation: {} };
  }
  try {
    const { merged: config, files } = readFiles(kubeconfig);
    if (context) config.setCurrentContext(context);
    if (config.getCurrentCluster()) return contextOf(config, files);
    throw new Error(
      config.currentContext ? `it has no usable context "${config.currentContext}"` : 'it sets no context',
    );
  } catch (error) {
    const message =
      error instanceof z.ZodError ? firstIssue(error) : error instanceof Error ? error.message : messageOf(error);
    // A YAML error goes on to quote the file, which holds credentials.
    throw new Error(`cannot use the kubeconfig ${kubeconfig}: ${message.split('\n')[0] ?? ''}`, { cause: error });
  }
}
