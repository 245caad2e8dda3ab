// The services that act on pods alone.
import { ok } from 'node:assert';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { StateStore } from '@podtender/bus';
import { APPLICATIONS, stateSubject } from '@podtender/contracts';
import { app, runPod, sidecar, statusOf, stopLeases, untilPod } from '../../support/sidecar-pods.ts';

const LEADING = { leaseDuration: '60s' };
const CLASSES = '/apis/node.k8s.io/v1/runtimeclasses';

async function onBus({ bus, namespace }, resource, name) {
  const message = await new StateStore(bus).get(stateSubject(resource, { namespace, name }));
  return message && JSON.parse(message.text);
}

export const SIDECARS = {
  service: 'sidecar-unmounter',
  needsNode: true,
  lanes: 3,
  async prepare({ testEnv }) {
    await testEnv.start('watcher', {}, { direct: true });
    return { settings: { claimDuration: '3s', confirmTimeout: '3s', sweepInterval: '3s' } };
  },
  scenarios: {
    'finished-pod': {
      weight: 2,
      // An exec names its pod, and can carry no uid.
      remakes: (point) => !point.startsWith('exec'),
      prepare: ({ testEnv }, name) => ({
        begin: () => runPod(testEnv, name),
        async remake() {
          await testEnv.deletePod(name);
          await runPod(testEnv, name, [sidecar(), app('sleep 4')]);
          await untilPod(testEnv, name, 'its sidecar', (pod) => !statusOf(pod, 'fluid-fuse-0').state.waiting);
        },
        async step() {
          const pod = await testEnv.getPod(name);
          const [work, helper] = ['app', 'fluid-fuse-0'].map((each) => statusOf(pod, each)?.state.terminated);
          ok(!helper || work?.finishedAt <= helper.finishedAt, 'a sidecar was stopped while its application ran');
        },
        state: async () => ({
          phase: (await testEnv.getPod(name)).status.phase,
          leases: (await stopLeases(testEnv)).length,
        }),
        isOver: ({ phase, leases }) => phase === 'Succeeded' && leases === 0,
        end: () => testEnv.deletePod(name),
      }),
    },
  },
};

/** Takes the next of `steps` once `hasSeen` the one before. */
function inTurn(steps, hasSeen) {
  const left = [...steps];
  return { left, step: async () => left.length > 0 && (await hasSeen().catch(() => false)) && left.shift()() };
}

export const WATCHER = {
  service: 'watcher',
  leads: true,
  lanes: 1,
  prepare: ({ testEnv }) => ({ settings: { ...LEADING, namespaces: testEnv.namespace, resources: 'pods' } }),
  scenarios: {
    'pod-states': {
      weight: 2,
      remakes: true,
      prepare({ testEnv }, name) {
        const isCurrent = async () => {
          const [{ object, deleted }, pod] = await Promise.all([onBus(testEnv, 'pods', name), testEnv.getPod(name)]);
          return pod
            ? !deleted && object.metadata.uid === pod.metadata.uid && object.status.phase === pod.status.phase
            : Boolean(deleted);
        };
        const create = () => testEnv.createPod(name);
        const remake = async () => (await testEnv.getPod(name)) && testEnv.deletePod(name).then(create);
        const { left, step } = inTurn(
          [() => testEnv.setStatus(name, { phase: 'Running' }), () => testEnv.deletePod(name), create],
          isCurrent,
        );
        return {
          ...{ begin: create, step, remake },
          state: async () => ({ left: left.length, isCurrent: await isCurrent() }),
          isOver: (state) => state.left === 0 && state.isCurrent,
          end: () => testEnv.deletePod(name),
        };
      },
    },
  },
};

export const RECOVERY = {
  service: 'recovery',
  leads: true,
  lanes: 2,
  prepare: ({ testEnv }) => testEnv.start('watcher', {}, { direct: true }).then(() => ({ settings: LEADING })),
  scenarios: {
    application: {
      prepare({ testEnv }, name) {
        let phase = 'Pending';
        const application = async () => (await onBus(testEnv, APPLICATIONS, name)).object;
        const enter = (next) => () => testEnv.setStatus(name, { phase: (phase = next) });
        const { step } = inTurn(
          [enter('Running'), enter('Succeeded')],
          async () => (await application()).pods[phase.toLowerCase()] === 1,
        );
        return {
          begin: () => testEnv.createPod(name, { labels: { applicationId: name }, spec: { restartPolicy: 'Never' } }),
          step,
          state: () => application().then(({ state, pods }) => ({ state, pods })),
          isOver: ({ state }) => state === 'Succeeded',
          end: () => testEnv.deletePod(name),
        };
      },
    },
  },
};

export const RUNTIME_CLASSES = {
  service: 'runtimeclass-cache',
  lanes: 1,
  async prepare({ testEnv }) {
    await testEnv.start('watcher', { services: 'runtimeclass-cache' }, { direct: true });
    return { settings: { reviewInterval: '100ms' } };
  },
  scenarios: {
    'deleted-class': {
      weight: 0.5,
      async prepare({ testEnv }, name) {
        const runtimeClassName = `${testEnv.namespace}-${name}`;
        await testEnv.api('POST', CLASSES, { metadata: { name: runtimeClassName }, handler: 'runc' });
        await testEnv.createPod(name, { spec: { runtimeClassName } });
        return {
          begin: () => testEnv.api('DELETE', `${CLASSES}/${runtimeClassName}`),
          state: async () => (await testEnv.kubeEvents(name)).map(({ reason }) => reason),
          isOver: (reasons) => reasons.length > 0,
          end: () => testEnv.deletePod(name),
        };
      },
    },
  },
};

export const INCIDENTS = {
  service: 'diagnoser',
  leads: true,
  lanes: 2,
  async prepare({ testEnv, onWrite }) {
    const heard = [];
    const sink = createServer(async (request, response) => {
      const event = await json(request).catch(() => ({}));
      const drop = () => void response.destroy();
      void onWrite('sink', {
        drop,
        pass: () => (heard.push(event), response.end()),
        passUnanswered: async () => (heard.push(event), drop()),
      });
    });
    await once(sink.listen(0, '127.0.0.1'), 'listening');
    await testEnv.start('watcher', { services: 'diagnoser' }, { direct: true });
    const webhookUrl = `http://127.0.0.1:${sink.address().port}/`;
    return { heard, close: () => sink.close(), settings: { ...LEADING, namespaces: testEnv.namespace, webhookUrl } };
  },
  scenarios: {
    incident: {
      prepare({ testEnv, heard }, name) {
        const leases = `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases?labelSelector=podtender.io/incident`;
        // A sink may hear the same news twice, but under one id.
        const news = () => [
          ...new Map(
            heard.filter((event) => JSON.stringify(event).includes(name)).map(({ id, type }) => [id, type]),
          ).values(),
        ];
        const { step } = inTurn([() => testEnv.deletePod(name)], async () => news().length > 0);
        return {
          begin: () =>
            testEnv.createPod(name, {
              spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }] },
            }),
          step,
          async state(faults) {
            const { items } = await testEnv.api('GET', leases);
            // Nothing can fence a create, so a paused leader may open one more, which must be resolved in turn.
            const again = faults.some(({ kind }) => kind === 'paused') && news().length === 4;
            return { news: again ? [...new Set(news())] : news(), records: items.length };
          },
          isOver: (state) => state.news.length === 2 && state.records === 0,
          end: () => void (heard.length = 0),
        };
      },
    },
  },
};
