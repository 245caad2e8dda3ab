import diskPod from '../../../deploy/examples/disk-pod.yaml?raw';
import disk from '../../../deploy/examples/disk.yaml?raw';
import fuseJob from '../../../deploy/examples/fuse-job.yaml?raw';
import migration from '../../../deploy/examples/migration.yaml?raw';
import runtimeClass from '../../../deploy/examples/runtime-class.yaml?raw';
import shopV2 from '../../../deploy/examples/shop-v2.yaml?raw';
import shop from '../../../deploy/examples/shop.yaml?raw';
import sparkApp from '../../../deploy/examples/spark-app.yaml?raw';

/** BusyBox and bindfs, which every sandbox node has. */
export const DEMO_IMAGE = 'sandbox.local/demo:1';
/** What the example `shop` runs in a sandbox, which loads them when they are first needed. */
export const DATABASE_IMAGES = { postgres: 'sandbox.local/postgres:local', dbmate: 'sandbox.local/dbmate:local' };
export const SANDBOX_NODE_LABEL = 'podtender.io/sandbox';

export const EXAMPLE_NAMES = [
  'fuse-job',
  'spark-app',
  'runtime-class',
  'migration',
  'shop',
  'shop-v2',
  'disk',
  'disk-pod',
] as const;
export type ExampleName = (typeof EXAMPLE_NAMES)[number];

const EXAMPLES: Record<ExampleName, string> = {
  'fuse-job': fuseJob,
  'spark-app': sparkApp,
  'runtime-class': runtimeClass,
  migration,
  shop,
  'shop-v2': shopV2,
  disk,
  'disk-pod': diskPod,
};

/** A sandbox's node pulls nothing, so there an example uses the node's own images. */
export function exampleManifest(name: ExampleName, inSandbox: boolean): string {
  if (!inSandbox) return EXAMPLES[name];
  return EXAMPLES[name]
    .replaceAll('debian:12-slim', DEMO_IMAGE)
    .replaceAll('postgres:17', DATABASE_IMAGES.postgres)
    .replaceAll('ghcr.io/amacneil/dbmate:2', DATABASE_IMAGES.dbmate);
}
