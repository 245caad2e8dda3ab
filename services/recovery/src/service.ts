import { APPLICATION_PODS, APPLICATIONS, LEADER_ELECTION, RECOVERY_REPORTS } from '@podtender/contracts';
import { defineService } from '@podtender/runtime';
import { settings } from './config.ts';
import { LookUps } from './look-ups.ts';
import { Writer } from './writer.ts';

export default defineService({
  name: 'recovery',
  settings,
  access: {
    reads: ['pods'],
    writes: [APPLICATIONS, APPLICATION_PODS, RECOVERY_REPORTS],
    events: ['application', 'recovery'],
    ownRules: [LEADER_ELECTION],
  },
  async setUp(manager) {
    new LookUps(manager).answer();
    // A replica that cannot reach NATS must not take the Lease from one that can.
    await manager.bus.whenConnected(manager.signal);
    manager.lead({ role: APPLICATIONS, topic: 'the stream of applications' }, (term) =>
      new Writer(manager, term).start(),
    );
  },
});
