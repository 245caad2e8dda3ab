import { supervise } from '@podtender/async';
import { APPLICATIONS } from '@podtender/contracts';
import { lead, type Term } from '@podtender/kube';
import { Reporter, runService, type ServiceContext } from '@podtender/service';
import { readSettings, type Settings } from './config.ts';
import { LookUps } from './look-ups.ts';
import { Writer } from './writer.ts';

async function run(context: ServiceContext<Settings>): Promise<void> {
  const { settings, kube, replica, waits, log, signal } = context;
  const reporter = new Reporter(context, ['application', 'recovery']);
  const topic = 'the stream of applications';
  let leading = false;
  context.addStatus(() => ({ leads: leading ? [APPLICATIONS] : [] }));

  const write = async (term: Term): Promise<void> => {
    log.info('leading');
    leading = true;
    await supervise({ signal: term.signal, onFailure: (reason) => waits.waiting(topic, reason) }, () =>
      new Writer({ ...context, term, reporter }).run(() => waits.settled(topic)),
    );
    waits.settled(topic);
    leading = false;
    log.info('no longer leading');
  };
  const candidacy = {
    namespace: settings.ownNamespace,
    name: 'podtender-recovery',
    identity: replica,
    durationMs: settings.leaseDuration,
    waits,
  };
  await Promise.all([new LookUps(context).run(), lead(kube, candidacy, signal, write)]);
}

await runService({ name: 'recovery', readSettings, run });
