import { hostname } from 'node:os';
import { rule } from '@podtender/contracts';
import { claimSocket, DiskServer, placesIn, Records } from '@podtender/node-disks';
import { defineService } from '@podtender/runtime';
import { watchConditions } from './condition.ts';
import { settings } from './config.ts';
import type { NodeContext } from './context.ts';
import { IDENTITY, NODE } from './csi/definitions.ts';
import { serveGrpc, type OnAnswer } from './csi/grpc.ts';
import { identityHandlers, nodeHandlers } from './csi/handlers.ts';
import { Registration } from './csi/registration.ts';
import { VolumeEvents } from './events.ts';
import { Evictions } from './evictions.ts';
import { stagedSchema } from './records.ts';
import { releaseUnused } from './unused.ts';
import { VolumeLocks } from './volume-locks.ts';

export default defineService({
  name: 'disk-attacher',
  settings,
  // The kubelet passes everything that a mount needs, including the SAS. The pod rules are for evicting after a failure.
  access: {
    onEveryNode: true,
    events: ['attachment'],
    workloadRules: [rule('events', 'create'), rule('pods', 'get'), rule('pods/eviction', 'create')],
  },
  async setUp(manager) {
    const { settings: config, log, metrics, readiness } = manager;
    const { csiSocket, registrationSocket, controlSocket, attacherDir } = placesIn(config.kubeletDir);
    const registration = new Registration(csiSocket, readiness);
    for (const socket of [csiSocket, registrationSocket]) await claimSocket(socket, readiness, manager.signal);

    const node = config.nodeName ?? hostname().toLowerCase();
    const context: NodeContext = {
      node,
      log,
      server: new DiskServer(controlSocket),
      records: new Records(attacherDir, stagedSchema, (message) => log.warn(message)),
      events: new VolumeEvents(manager.events, node),
    };
    const answered = metrics.counter('csi_calls_total', "The kubelet's calls, by their answer.", ['method', 'code']);
    const onAnswer: OnAnswer = (method, code, message) => {
      answered.inc({ method, code });
      if (message !== undefined) log.warn({ method, code }, message);
    };
    const locks = new VolumeLocks();
    const csi = await serveGrpc(
      csiSocket,
      [
        [IDENTITY, identityHandlers(context)],
        [NODE, nodeHandlers(context, locks)],
      ],
      onAnswer,
    );
    // The next attacher starts as soon as the CSI socket is free, so close the socket last.
    manager.onStop(async () => {
      await locks.close();
      await new Promise((resolve) => csi.tryShutdown(resolve));
    });

    manager.run((signal) => registration.serve(registrationSocket, onAnswer, signal));
    const evictions = config.keepFailedPods ? undefined : new Evictions(manager.kube, context);
    manager.run((signal) =>
      watchConditions(context, { readiness, evictions, intervalMs: config.conditionInterval, signal }),
    );
    manager.run((signal) => releaseUnused(context, { locks, timeoutMs: config.unusedTimeout, signal }));
    manager.addStatus(() => ({ speaksFor: context.server.lastStatus ? [context.server.lastStatus] : [] }));
  },
});
