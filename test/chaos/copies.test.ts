import { withTimeout } from '@podtender/async';
import { Bus, ensureStateStream, replay } from '@podtender/bus';
import { STATE_STREAM, stateFilter, stateSubject } from '@podtender/contracts';
import { expect } from 'vitest';
import { test } from '../support/fixtures.ts';
import { eventually } from '../support/test-env.ts';
import { leadWith, NatsCluster } from './nats-cluster.ts';

const PODS = { filter: stateFilter('pods'), onMessage: () => undefined };

async function streamOnThreeServers(testEnv) {
  const nats = await NatsCluster.start(testEnv.workDir);
  const connect = (user) => eventually('NATS', () => Bus.connect({ url: nats.url(user), name: user }));
  const [admin, reader] = await Promise.all(['admin', 'reader'].map(connect));
  testEnv.afterwards(() => Promise.all([admin.close(), reader.close()]));
  await eventually('the stream', () => ensureStateStream(admin, 3).then(() => true));
  return { admin, reader, leader: (await admin.manager.streams.info(STATE_STREAM)).cluster.leader };
}

test("on three servers, every reader reads the leader's copy of the stream", async ({ testEnv }) => {
  const { admin, reader, leader } = await streamOnThreeServers(testEnv);
  const servers = () =>
    admin.manager.consumers
      .list(STATE_STREAM)
      .next()
      .then((consumers) => consumers.map((consumer) => consumer.cluster.leader));
  for (let turn = 0; turn < 10; turn++) {
    await replay(reader, PODS, testEnv.signal, async () => expect(await servers()).toEqual([leader]));
  }
});

test('a reader does not chase the head of a new leader whose copy is numbered differently', async ({ testEnv }) => {
  const { admin, reader, leader } = await streamOnThreeServers(testEnv);
  const subject = stateSubject('pods', { namespace: 'shop', name: 'busy' });
  const changing = setInterval(() => admin.connection.publish(subject, '{}'), 200);
  const { streams } = reader.manager;
  const getMessage = streams.getMessage.bind(streams);

  const reading = replay(reader, PODS, testEnv.signal, async (position, scope) => {
    await leadWith(admin, leader === 'nats-0' ? 'nats-1' : 'nats-0');
    await eventually('a change', () => position.cursor > 0);
    // NATS cannot be made to drift on demand, so the drift is added to its answers.
    streams.getMessage = async (...request) => ({ seq: (await getMessage(...request)).seq + 10 });
    await withTimeout(position.catchUp(scope), 30_000, 'catching up');
  });
  await expect(reading.finally(() => clearInterval(changing))).rejects.toThrow('another NATS server leads the stream');
});
