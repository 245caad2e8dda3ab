/** A Deployment's pod with a sidecar: about 6 KB as the API server sends it, managedFields included. */
export function realisticPod(index) {
  const app = `service-${index % 500}`;
  const container = (name, variables) => ({
    name,
    image: `registry.example.com/team/${name}:1.${index % 7}.0`,
    args: ['--config=/etc/config/settings.yaml', '--log-format=json'],
    env: Array.from({ length: variables }, (_, each) => ({
      name: `SETTING_NUMBER_${each}`,
      value: `the value of setting ${each} in ${app}`,
    })),
    ports: [{ name: name.slice(0, 4), containerPort: 8000 + variables }],
    resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
    readinessProbe: { httpGet: { path: '/readyz', port: 8000 + variables } },
    volumeMounts: [{ name: 'config', mountPath: '/etc/config' }],
  });
  return {
    metadata: {
      name: `${app}-7d9f8b6c5-${index}`,
      labels: { app, 'app.kubernetes.io/instance': app, 'pod-template-hash': '7d9f8b6c5' },
      annotations: { 'prometheus.io/scrape': 'true', 'checksum/config': 'c0ffee'.repeat(10) },
    },
    spec: {
      containers: [container('server', 9), container('proxy', 3)],
      volumes: [{ name: 'config', configMap: { name: app } }],
    },
  };
}

export async function loadPods(testEnv, from, to) {
  console.error(`  loading pods up to ${to}`);
  let next = from;
  const worker = async () => {
    while (next < to) await testEnv.kube.send({ method: 'POST', path: testEnv.pods, body: realisticPod(next++) });
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

export const SIZES = [1500, 15_000];
