import {
  resolveRuntimeClass,
  rule,
  RUNTIME_CLASS_LOOK_UPS,
  RUNTIME_CLASSES,
  type RuntimeClass,
} from '@podtender/contracts';
import { defineService, paged } from '@podtender/runtime';
import { supportOf } from '@podtender/runtime-classes';
import { settings } from './config.ts';
import { Warnings } from './controllers/warnings.ts';
import { openViews } from './views.ts';

export default defineService({
  name: 'runtimeclass-cache',
  settings,
  access: {
    reads: [RUNTIME_CLASSES, 'nodes', 'pods'],
    events: ['runtime-class'],
    workloadRules: [rule('events', 'create')],
  },
  setUp(manager) {
    const views = openViews(manager);
    const { classes, nodes, pods, whyStale } = views;
    const warnings = new Warnings(manager, views);
    const resolve = (name: string | null | undefined): RuntimeClass =>
      resolveRuntimeClass(name, (found) => classes.get({ name: found }));

    manager.answer(RUNTIME_CLASS_LOOK_UPS.resolve, ({ name }) => resolve(name));
    manager.answer(RUNTIME_CLASS_LOOK_UPS.support, ({ name }) => supportOf(resolve(name), nodes.list(), pods.list()));
    manager.answer(RUNTIME_CLASS_LOOK_UPS.list, (request) => {
      const usable = classes
        .lastKnown()
        .flatMap((object) => (object.handler ? resolveRuntimeClass(object.metadata.name, () => object) : []));
      const items = usable.map((runtimeClass) => supportOf(runtimeClass, nodes.lastKnown(), pods.lastKnown()));
      return paged({ items, orderOf: ({ name }) => name, whyStale: whyStale() }, request);
    });
    manager.answer(RUNTIME_CLASS_LOOK_UPS.warnings, (request) => {
      const items = warnings.current().filter(({ runtimeClass }) => !request.name || runtimeClass === request.name);
      return paged({ items, orderOf: ({ namespace, name }) => `${namespace} ${name}`, whyStale: whyStale() }, request);
    });
  },
});
