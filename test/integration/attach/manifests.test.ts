import { readFileSync } from 'node:fs';
import { DISK_DRIVER } from '@podtender/contracts';
import { CSI_DRIVER, NODE_TOOLS } from '@podtender/sandbox';
import { expect, test } from 'vitest';
import { render, template } from '../../support/helm.ts';

const on = { enabled: true };

test('the node services are the only privileged pods, and the server has no credentials', async () => {
  const values = { diskAttacher: on, diskServer: on, kubeletDir: '/data/kubelet', image: { registry: 'example.com' } };
  const { objects, all, one } = await render(values);
  const privileged = objects.filter((object) => JSON.stringify(object).includes('"privileged":true'));
  expect(privileged).toEqual(all('DaemonSet'));
  const [attacher, server] = ['disk-attacher', 'disk-server'].map((name) => one('DaemonSet', name).spec);
  expect(attacher.updateStrategy.type).toBe('RollingUpdate');
  expect(server.updateStrategy.rollingUpdate).toEqual({ maxSurge: '10%', maxUnavailable: 0 });
  const holder = one('DaemonSet', 'disk-holder').spec;
  expect([holder.updateStrategy.type, holder.template.spec.automountServiceAccountToken]).toEqual(['OnDelete', false]);
  expect(holder.template.spec.volumes).toEqual(server.template.spec.volumes);
  expect(holder.template.metadata.labels).not.toHaveProperty(['app.kubernetes.io/version']);
  const pod = server.template.spec;
  expect(pod.containers[0].image).toMatch(/^example.com\/podtender-node:/);
  expect(pod.automountServiceAccountToken).toBe(false);
  expect(JSON.stringify(pod)).not.toMatch(/secret|nats/i);
  expect(pod.volumes.map(({ hostPath }) => hostPath.path)).toEqual([
    '/dev',
    `/data/kubelet/plugins/${DISK_DRIVER}/server`,
  ]);
  const permissions = (rendered) =>
    rendered.one('ClusterRole', 'disk-attacher').rules.map(({ verbs, resources }) => `${verbs} ${resources}`);
  expect(permissions({ one })).toEqual(['create events', 'get pods', 'create pods/eviction']);
  expect(permissions(await render({ ...values, diskAttacher: { ...on, settings: { keepFailedPods: true } } }))).toEqual(
    ['create events'],
  );
  expect(one('CSIDriver', DISK_DRIVER).spec).toEqual(CSI_DRIVER.spec);
  expect((await template({ diskAttacher: on })).stderr).toContain('diskAttacher needs diskServer.enabled=true');
});

test("Dockerfile.node installs the packages of the tools that the sandbox's image has", () => {
  const installed = /apt-get install (?:--\S+ )+(.+?) \\/.exec(readFileSync('deploy/Dockerfile.node', 'utf8'))[1];
  expect(installed.split(' ')).toEqual(Object.keys(NODE_TOOLS));
});
