import { prepareDiskAttacher, prepareDiskServer } from './attachments.ts';
import { prepareDiskProvisioner } from './disks.ts';
import type { Preparation } from './launch.ts';
import { prepareInjector, prepareMigrationRunner } from './migrations.ts';

/** In the order in which they run. */
export const PREPARATIONS: [string, Preparation][] = [
  ['migration-runner', prepareMigrationRunner],
  ['injector', prepareInjector],
  ['disk-provisioner', prepareDiskProvisioner],
  ['disk-server', prepareDiskServer],
  ['disk-attacher', prepareDiskAttacher],
];
