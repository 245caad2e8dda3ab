import fuseJob from '../../../deploy/examples/fuse-job.yaml?raw';

/** BusyBox and bindfs, which every sandbox node has. */
export const DEMO_IMAGE = 'sandbox.local/demo:1';
export const SANDBOX_NODE_LABEL = 'podtender.io/sandbox';

/** The example Job. A sandbox's node pulls nothing, so there it uses the node's own image. */
export function fuseJobManifest(inSandbox: boolean): string {
  return inSandbox ? fuseJob.replaceAll('debian:12-slim', DEMO_IMAGE) : fuseJob;
}
