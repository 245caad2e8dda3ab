import type { Guard } from '@podtender/async';
import { CLAIMS, LEADER_ELECTION, rule, STORAGE_CLASSES, VOLUMES } from '@podtender/contracts';
import { defineService } from '@podtender/runtime';
import { Accounts } from './accounts.ts';
import { settings } from './config.ts';
import type { SharedContext } from './context.ts';
import { DiskEvents } from './events.ts';
import { startTerm } from './leader.ts';
import { answerLookUps } from './look-ups.ts';
import { registerMetrics } from './metrics.ts';
import { Objects } from './objects.ts';
import type { DiskRecord } from './record.ts';
import { Views } from './views.ts';

function readOnly(): never {
  throw new Error('a look-up may not write');
}

export default defineService({
  name: 'disk-provisioner',
  settings,
  access: {
    reads: [CLAIMS, VOLUMES, STORAGE_CLASSES],
    events: ['disk'],
    workloadRules: [rule(CLAIMS, 'get', 'list', 'patch'), rule(`${CLAIMS}/status`, 'patch'), rule('events', 'create')],
    ownRules: [
      LEADER_ELECTION,
      rule('secrets', 'get', 'list', 'create', 'patch', 'delete'),
      rule('configmaps', 'get', 'create'),
    ],
    clusterRules: [rule(VOLUMES, 'get', 'list', 'create', 'patch', 'delete'), rule(STORAGE_CLASSES, 'get', 'list')],
  },
  async setUp(manager) {
    const accounts = new Accounts(manager);
    const shared = { settings: manager.settings, log: manager.log, views: new Views(manager), accounts };
    const contextFor = (guard: Guard): SharedContext => ({
      ...shared,
      guard,
      objects: new Objects(manager.kube, guard),
      events: new DiskEvents(manager.events, guard),
      openDisk: (location) => accounts.disk(location, guard),
    });
    let records = (): DiskRecord[] => [];
    registerMetrics(manager.metrics, () => records());
    answerLookUps(manager, contextFor({ signal: manager.guard.signal, assertActive: readOnly }));

    // A replica that cannot reach NATS must not take the Lease from one that can.
    await manager.bus.whenConnected(manager.signal);
    manager.lead({ role: 'disks', topic: "the disks' records" }, async (term) => {
      const state = await startTerm(term, contextFor);
      records = () => (term.signal.aborted ? [] : state.records.all());
    });
  },
});
