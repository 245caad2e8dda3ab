import { setMaxListeners } from 'node:events';
import { messageOf, sleep } from '@podtender/async';
import { MIGRATORS, rule } from '@podtender/contracts';
import { defineService, listenOn } from '@podtender/runtime';
import { badSetting } from '@podtender/runtime/settings';
import fastify, { type FastifyInstance } from 'fastify';
import { serveAdmission } from './admission.ts';
import { settings } from './config.ts';
import { WebhookReconciler } from './controllers/webhooks.ts';
import { SERVER_OPTIONS } from './http.ts';
import { Migrators } from './migrators.ts';
import { serveRolloutAdmission } from './rollout-admission.ts';
import { WaiterApi } from './waiter-api.ts';

/** Longer than the API server keeps an idle connection, so that it never sends a review on one that is being closed. */
const KEEP_ALIVE_MS = 120_000;
const WEBHOOKS = 'mutatingwebhookconfigurations.admissionregistration.k8s.io';

export default defineService({
  name: 'injector',
  settings,
  access: {
    reads: [MIGRATORS],
    workloadRules: [
      rule(MIGRATORS, 'get', 'list'),
      // To read the workload and template of an old pod that is being removed, and a Job that may be a deploy hook.
      ...['deployments.apps', 'statefulsets.apps', 'daemonsets.apps', 'controllerrevisions.apps', 'jobs.batch'].map(
        (each) => rule(each, 'get'),
      ),
    ],
    // The chart makes these objects, because the `create` verb cannot be limited to a name.
    ownRules: [{ ...rule('secrets', 'get', 'update'), resourceNames: ['RELEASE-injector-tls'] }],
    clusterRules: [
      {
        ...rule(WEBHOOKS, 'get', 'update'),
        resourceNames: ['NAMESPACE-RELEASE-required', 'NAMESPACE-RELEASE-namespaces'],
      },
    ],
  },
  setUp(manager) {
    const { settings: config, log } = manager;
    const migrators = new Migrators(manager);
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    const webhook = fastify({ ...SERVER_OPTIONS, https: {}, keepAliveTimeout: KEEP_ALIVE_MS });
    const waiters = fastify(SERVER_OPTIONS);
    serveAdmission(webhook, manager, migrators);
    serveRolloutAdmission(webhook, manager, migrators);
    new WaiterApi(manager, migrators).serve(waiters, closing.signal);

    const listen = async (server: FastifyInstance, key: 'webhookPort' | 'waiterPort'): Promise<void> => {
      if (server.server.listening) return;
      const port = config[key];
      const url = await listenOn(config.httpHost, (host) => server.listen({ host, port })).catch((error: unknown) => {
        throw badSetting(key, messageOf(error));
      });
      log.info({ url }, `listening for ${key === 'webhookPort' ? 'reviews' : 'waiters'}`);
    };
    // The pod's readiness probe is on the waiters' port, which therefore opens last.
    new WebhookReconciler(manager, migrators, async (pair) => {
      webhook.server.setSecureContext(pair);
      await listen(webhook, 'webhookPort');
      await listen(waiters, 'waiterPort');
    }).start();

    manager.onStop(async (cancel) => {
      await sleep(config.shutdownDelay, cancel);
      closing.abort();
      await Promise.all([webhook.close(), waiters.close()]);
    });
  },
});
