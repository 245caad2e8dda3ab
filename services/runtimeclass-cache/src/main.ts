import { resolveRuntimeClass, RUNTIME_CLASS_LOOK_UPS, type RuntimeClass } from '@podtender/contracts';
import { paged, runService, runView, type ServiceContext } from '@podtender/service';
import { readSettings, type Settings } from './config.ts';
import { supportOf } from './judge.ts';
import { Views } from './views.ts';
import { Warnings } from './warnings.ts';

async function run(context: ServiceContext<Settings>): Promise<void> {
  const { responder } = context;
  const views = new Views(context.bus);
  const { classes, nodes, pods } = views;
  const warnings = new Warnings(context, views);
  const resolve = (name: string | null | undefined): RuntimeClass =>
    resolveRuntimeClass(name, (found) => classes.get({ name: found }));

  responder.answer(RUNTIME_CLASS_LOOK_UPS.resolve, ({ name }) => resolve(name));
  responder.answer(RUNTIME_CLASS_LOOK_UPS.support, ({ name }) => supportOf(resolve(name), nodes.list(), pods.list()));
  responder.answer(RUNTIME_CLASS_LOOK_UPS.list, (request) => {
    const usable = classes
      .lastKnown()
      .flatMap((object) => (object.handler ? resolveRuntimeClass(object.metadata.name, () => object) : []));
    const items = usable.map((runtimeClass) => supportOf(runtimeClass, nodes.lastKnown(), pods.lastKnown()));
    return paged({ items, orderOf: ({ name }) => name, whyStale: views.whyStale() }, request);
  });
  responder.answer(RUNTIME_CLASS_LOOK_UPS.warnings, (request) => {
    const items = warnings.current().filter(({ runtimeClass }) => !request.name || runtimeClass === request.name);
    return paged(
      { items, orderOf: ({ namespace, name }) => `${namespace} ${name}`, whyStale: views.whyStale() },
      request,
    );
  });
  await Promise.all([...[classes, nodes, pods].map((view) => runView(context, view)), warnings.run()]);
}

await runService({ name: 'runtimeclass-cache', readSettings, run });
