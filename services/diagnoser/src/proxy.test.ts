import { expect, test } from 'vitest';
import { proxyEnvironmentFor } from './proxy.ts';

const inPod = { KUBERNETES_SERVICE_HOST: '10.96.0.1' };
const clusterDns = async (name) => name === 'alertmanager.monitoring.svc' || Promise.reject(new Error('ENOTFOUND'));

test.for([
  ['http://alertmanager:9093', inPod, false],
  ['http://alertmanager.monitoring:9093', inPod, false],
  ['http://other.monitoring.svc:9093', inPod, false],
  ['http://other.monitoring.svc.cluster.local:9093', inPod, false],
  ['http://alertmanager.monitoring.svc.k8s.example:9093', inPod, false],
  ['http://hooks.svc.example.com:9093', inPod, true],
  ['http://example.com:9093', inPod, true],
  ['http://[fd00::1]:9093', inPod, true],
  ['http://example.com:9093', { NO_PROXY: 'example.com' }, false],
  ['http://alertmanager.monitoring:9093', {}, true],
])('the sink %s, with %j, goes through the proxy: %s', async ([url, more, proxied]) => {
  const env = { HTTP_PROXY: 'proxy:3128', ...more };
  expect(await proxyEnvironmentFor(new URL(url), env, clusterDns)).toEqual(proxied ? env : {});
});
