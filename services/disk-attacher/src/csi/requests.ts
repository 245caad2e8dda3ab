// CSI requests, validated and converted to this service's own types.
import { resolve } from 'node:path';
import { messageOf } from '@podtender/async';
import { SAS_TOKEN_KEY, WANTED_BYTES_KEY } from '@podtender/contracts';
import { parseDiskUri } from '@podtender/disks/blob';
import { Refusal } from '@podtender/node-disks';
import * as z from 'zod';
import { isFsType } from '../file-systems.ts';
import type { PodIdentity, Use } from '../records.ts';
import { ACCESS_MODE } from './definitions.ts';

export interface VolumeAt {
  uri: string;
  path: string;
}

export interface StageRequest {
  uri: string;
  stagingPath: string;
  use: Use;
  sasToken: string | undefined;
  /** The size that the claim has been raised to, or 0. */
  wantedBytes: number;
}

export interface PublishRequest extends StageRequest {
  targetPath: string;
  readOnly: boolean;
  /** Other targets may exist beside this one. */
  shared: boolean;
  fsGroup: number | undefined;
  pod: PodIdentity | undefined;
}

export interface ExpandRequest extends VolumeAt {
  requiredBytes: number;
  limitBytes: number;
}

const volumeId = z.string().min(1, 'is missing');
const path = z
  .string()
  .startsWith('/', 'must be an absolute path')
  .transform((text) => resolve(text));
const strings = z.record(z.string(), z.string());
const mountSchema = z.object({
  fsType: z.string().toLowerCase(),
  mountFlags: z.array(z.string()),
  volumeMountGroup: z.string().regex(/^\d{0,10}$/, 'must be a group id'),
});
const capabilitySchema = z
  .object(
    {
      block: z.object({}).nullable(),
      mount: mountSchema.nullable(),
      accessMode: z.object({ mode: z.number().min(1, 'is missing') }, 'is missing'),
    },
    'is missing',
  )
  .refine(({ block, mount }) => !block !== !mount, 'must have either block or mount');

const stageSchema = z.object({
  volumeId,
  stagingTargetPath: path,
  volumeCapability: capabilitySchema,
  secrets: strings,
});
const publishSchema = stageSchema.extend({
  stagingTargetPath: z.literal('').or(path),
  targetPath: path,
  readonly: z.boolean(),
  volumeContext: strings,
});
const rangeSchema = z.object({ requiredBytes: z.number().min(0), limitBytes: z.number().min(0) }).nullable();

function checked<T>(schema: z.ZodType<T>, request: unknown): T {
  const result = schema.safeParse(request);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = issue?.path.join('.').replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  throw new Refusal('INVALID_ARGUMENT', `${field ?? ''} ${issue?.message ?? ''}`);
}

function useOf({ mount, accessMode: { mode } }: z.infer<typeof capabilitySchema>): Use {
  if (!Object.values<number>(ACCESS_MODE).includes(mode)) {
    const remedy = 'give the volume the access mode ReadWriteOnce or ReadWriteOncePod';
    throw new Refusal('FAILED_PRECONDITION', `a disk serves one node at a time; ${remedy}`);
  }
  const flags = (mount?.mountFlags ?? []).flatMap((flag) => flag.split(',')).filter(Boolean);
  const readOnly = mode === ACCESS_MODE.readerOnly || flags.includes('ro');
  const fsType = mount?.fsType || undefined;
  if (fsType === undefined || isFsType(fsType)) return { block: !mount, fsType, flags, readOnly };
  throw new Refusal('FAILED_PRECONDITION', `the fsType ${JSON.stringify(fsType)} is not supported; use ext4 or xfs`);
}

/** Tolerates paste errors: a leading `?`, a byte order mark, or a trailing line break. */
function sasTokenIn(secrets: Record<string, string>): string | undefined {
  const token = secrets[SAS_TOKEN_KEY]?.trim().replace(/^[^?]*\?/, '');
  return token && /^[!"$-~]+$/.test(token) && /(^|&)sig=/.test(token) ? token : undefined;
}

function stageRequestOf(given: z.infer<typeof stageSchema>): StageRequest {
  try {
    parseDiskUri(given.volumeId);
  } catch (error) {
    throw new Refusal('NOT_FOUND', `the volumeHandle names no disk: ${messageOf(error)}`);
  }
  return {
    uri: given.volumeId.trim(),
    stagingPath: given.stagingTargetPath,
    use: useOf(given.volumeCapability),
    sasToken: sasTokenIn(given.secrets),
    wantedBytes: Number(given.secrets[WANTED_BYTES_KEY]) || 0,
  };
}

export function readStage(request: unknown): StageRequest {
  return stageRequestOf(checked(stageSchema, request));
}

export function readPublish(request: unknown): PublishRequest {
  const given = checked(publishSchema, request);
  const { mount, accessMode } = given.volumeCapability;
  const staged = stageRequestOf(given);
  const [namespace, name, uid] = ['namespace', 'name', 'uid'].map(
    (field) => given.volumeContext[`csi.storage.k8s.io/pod.${field}`],
  );
  return {
    ...staged,
    targetPath: given.targetPath,
    readOnly: given.readonly,
    shared: accessMode.mode === ACCESS_MODE.multiWriter || accessMode.mode === ACCESS_MODE.readerOnly,
    fsGroup: mount?.volumeMountGroup ? Number(mount.volumeMountGroup) : undefined,
    pod: namespace && name && uid ? { namespace, name, uid } : undefined,
  };
}

export function readVolumeAt(field: 'stagingTargetPath' | 'targetPath' | 'volumePath', request: unknown): VolumeAt {
  const given = checked(z.object({ volumeId }), request);
  return { uri: given.volumeId.trim(), path: checked(z.object({ [field]: path }), request)[field] ?? '' };
}

export function readExpand(request: unknown): ExpandRequest {
  const { capacityRange } = checked(z.object({ capacityRange: rangeSchema }), request);
  return { ...readVolumeAt('volumePath', request), requiredBytes: 0, limitBytes: 0, ...capacityRange };
}
