import diskPod from '../../../deploy/examples/disk-pod.yaml?raw';
import disk from '../../../deploy/examples/disk.yaml?raw';
import fuseJob from '../../../deploy/examples/fuse-job.yaml?raw';
import migration from '../../../deploy/examples/migration.yaml?raw';
import runtimeClass from '../../../deploy/examples/runtime-class.yaml?raw';
import sparkApp from '../../../deploy/examples/spark-app.yaml?raw';

/** BusyBox and bindfs, which every sandbox node has. */
export const DEMO_IMAGE = 'sandbox.local/demo:1';
export const SANDBOX_NODE_LABEL = 'podtender.io/sandbox';

export const EXAMPLE_NAMES = ['fuse-job', 'spark-app', 'runtime-class', 'migration', 'disk', 'disk-pod'] as const;
export type ExampleName = (typeof EXAMPLE_NAMES)[number];

const EXAMPLES: Record<ExampleName, string> = {
  'fuse-job': fuseJob,
  'spark-app': sparkApp,
  'runtime-class': runtimeClass,
  migration,
  disk,
  'disk-pod': diskPod,
};

/** A sandbox's node pulls nothing, so there an example uses the node's own image. */
export function exampleManifest(name: ExampleName, inSandbox: boolean): string {
  return inSandbox ? EXAMPLES[name].replaceAll('debian:12-slim', DEMO_IMAGE) : EXAMPLES[name];
}
