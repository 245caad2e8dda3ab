import { KUBELET_DIR } from '@podtender/node-disks';
import {
  commonSettings,
  duration,
  optionalSetting,
  parsed,
  defineSettings,
  setting,
  toggle,
} from '@podtender/runtime/settings';

const nodeName = parsed('the name of a node', (text) => (/^[a-z0-9][-.a-z0-9]{0,252}$/.test(text) ? text : undefined));

export const settings = defineSettings({
  ...commonSettings,
  drainTimeout: duration('290s', 'How long a check or a growth may go on after SIGTERM.'),
  kubeletDir: setting(parsed(KUBELET_DIR.expected, KUBELET_DIR.read), KUBELET_DIR),
  nodeName: optionalSetting(nodeName, { help: "This node's name in Kubernetes. Without it, the host's name." }),
  unusedTimeout: duration('10m', 'How long a disk stays attached while no pod on the node uses it.', 1000),
  keepFailedPods: toggle(
    'Leave the pods of a volume that has failed. Otherwise those that have a controller are evicted.',
  ),
  conditionInterval: duration('5s', 'How often to ask the disk-server whether a volume has stalled or failed.'),
});
