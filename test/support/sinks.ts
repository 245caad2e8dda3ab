// What a diagnoser tells of incidents.
import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { Programs } from '@podtender/programs';
import { freePort } from '@podtender/sandbox';

/** Keeps what is posted to it. While `isDown` it answers 503. `answer` gives any other status, or none to hang. */
export async function startReceiver(testEnv) {
  const receiver = { heard: [], isDown: false, answer: () => 200 };
  const server = http.createServer(async (request, response) => {
    const body = await json(request);
    const status = receiver.isDown ? 503 : receiver.answer(body);
    if (status === 200) receiver.heard.push({ ...body, headers: request.headers, at: Date.now() });
    if (status) response.writeHead(status).end();
  });
  await once(server.listen(await freePort(), '127.0.0.1'), 'listening');
  testEnv.afterwards(() => server.close().closeAllConnections());
  return Object.assign(receiver, { host: `127.0.0.1:${server.address().port}` });
}

/** A real one, which passes each change on to a pager at once. */
export async function startAlertmanager(testEnv, pager) {
  const programs = new Programs();
  await programs.ensure(['prometheus-alertmanager']);
  const { workDir } = testEnv;
  const config = workDir.write('alertmanager.yml', {
    route: { receiver: 'pager', group_by: ['...'], group_wait: '0s', group_interval: '1s', repeat_interval: '1h' },
    receivers: [{ name: 'pager', webhook_configs: [{ url: `http://${pager.host}/`, send_resolved: true }] }],
  });
  const url = `http://127.0.0.1:${await freePort()}`;
  const flags = [
    `--config.file=${config}`,
    `--storage.path=${workDir.data('alerts')}`,
    `--web.listen-address=${new URL(url).host}`,
    '--cluster.listen-address=',
  ];
  const program = programs.path('prometheus-alertmanager');
  // Debian's build reads its templates from /usr/share, so it gets a private mount of its own there.
  const inPlace = [
    'unshare',
    '-rm',
    'sh',
    '-c',
    'mount --bind "$0" /usr/share && exec "$@"',
    join(program, '../../share'),
  ];
  const server = workDir.processes.start('alertmanager', [...inPlace, program, ...flags], {
    env: programs.environment(),
  });
  await server.until('it to listen', async () => (await fetch(`${url}/-/ready`)).ok);
  return url;
}

export const incidentRecords = async (testEnv) =>
  (
    await testEnv.api(
      'GET',
      `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases?labelSelector=podtender.io/incident`,
    )
  ).items;
