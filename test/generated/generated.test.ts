// Each of these files has its source in the code. The tests fail when one is out of date; `npm run generate` writes them.
import { readFileSync } from 'node:fs';
import { channels, EVENT_KINDS, EVENTS_STREAM, VERSION } from '@podtender/contracts';
import { CAUSES } from '@podtender/diagnosis';
import { durableSubjects, readerPermissions, servicePermissions, WATCH_VERBS } from '@podtender/manifests';
import { format } from 'oxfmt';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import * as z from 'zod';
import { BUILT_IN, METADATA } from '../../services/watcher/src/allow-lists.ts';
import { valuesKeyOf } from '../support/values-key.ts';
import { COMMON, DEFINED, OWN } from './configs.ts';
import { clientExports, metrics } from './surface.ts';
import { COMMANDS } from '../../packages/cli/src/all-commands.ts';
import { SUMMARIES } from '../../packages/cli/src/overview.ts';
import { valuesSchema } from './values-schema.ts';

const STYLE = JSON.parse(readFileSync('.oxfmtrc.json', 'utf8'));

async function expectFile(filepath, content) {
  const text = typeof content === 'string' ? content : JSON.stringify(content);
  await expect((await format(filepath, text, STYLE)).code).toMatchFileSnapshot(`../../${filepath}`);
}

const jsonSchema = (schema) => z.toJSONSchema(schema, { target: 'draft-7', io: 'input' });
const CHANNELS = Object.entries(channels());

/** Kubernetes' own resources that have no namespace. */
const CLUSTER_SCOPED = [
  ...['nodes', 'namespaces', 'persistentvolumes', 'runtimeclasses.node.k8s.io', 'priorityclasses.scheduling.k8s.io'],
  ...['storageclasses', 'csidrivers', 'csinodes', 'volumeattachments'].map((plural) => `${plural}.storage.k8s.io`),
  ...['ingressclasses.networking.k8s.io', 'customresourcedefinitions.apiextensions.k8s.io'],
  ...['clusterroles', 'clusterrolebindings'].map((plural) => `${plural}.rbac.authorization.k8s.io`),
];

test("the chart's rights are those that the services declare", () =>
  expectFile('deploy/chart/access.json', {
    generatedFrom: 'services/*/src/service.ts',
    services: DEFINED.map((service) => {
      const {
        onEveryNode,
        onlyWith,
        reads = [],
        workloadRules = [],
        ownRules = [],
        clusterRules = [],
      } = service.access;
      const rights = { reads, workloadRules, ownRules, clusterRules, bus: servicePermissions(service, DEFINED) };
      return { name: service.name, valuesKey: valuesKeyOf(service.name), onEveryNode, onlyWith, ...rights };
    }),
    watchVerbs: WATCH_VERBS,
    clusterScoped: CLUSTER_SCOPED,
    reservedUsers: [...DEFINED.map(({ name }) => name), 'reader', 'route'],
    reader: readerPermissions('USER', DEFINED),
    ownReader: readerPermissions('reader', DEFINED),
    durable: durableSubjects(EVENTS_STREAM, 'CONSUMER_NAME'),
  }));

test("the chart's schema follows its values", () => expectFile('deploy/chart/values.schema.json', valuesSchema()));

test("the chart has the package's version", () => {
  expect(parse(readFileSync('deploy/chart/Chart.yaml', 'utf8'))).toMatchObject({
    version: VERSION,
    appVersion: VERSION,
  });
});

test.for(CHANNELS)('the JSON Schema of %s follows the contracts', ([name, { message, description }]) =>
  expectFile(`docs/schemas/${name}.json`, { title: name, description, ...jsonSchema(message) }),
);

test('the AsyncAPI document follows the contracts', () => {
  const channelOf = ({ address, description }, payload) => ({
    address,
    description,
    parameters: Object.fromEntries(
      [...(address ?? '').matchAll(/\{(\w+)\}/g)].map(([, name]) => [name, { description: 'One encoded token.' }]),
    ),
    messages: { json: { payload } },
  });
  const document = { channels: {}, operations: {} };
  for (const [name, channel] of CHANNELS) {
    const message = { $ref: `./schemas/${name}.json` };
    const ref = (to) => ({ channel: { $ref: `#/channels/${to}` } });
    document.channels[name] = channelOf(channel, channel.request ? jsonSchema(channel.request) : message);
    if (channel.request) document.channels[`${name}-reply`] = channelOf({ address: null }, message);
    document.operations[name] = channel.request
      ? { action: 'receive', ...ref(name), reply: ref(`${name}-reply`) }
      : { action: 'send', ...ref(name) };
  }
  const info = {
    title: 'podtender',
    version: VERSION,
    description: 'reference/bus.md gives the encoding of tokens and the rules for reading.',
  };
  return expectFile('docs/asyncapi.json', {
    asyncapi: '3.0.0',
    info,
    defaultContentType: 'application/json',
    ...document,
  });
});

test('the configuration page follows the settings', () => {
  const row = ({ flag, alias, fallback, help }) =>
    `| \`--${flag}\` | ${fallback ? `\`${fallback}\`` : ''} | ${help}${alias ? ` Also read from \`${alias}\`.` : ''} |`;
  const section = (title, settings) =>
    `## ${title}\n\n| Flag | Default | Meaning |\n|---|---|---|\n${settings.map(row).join('\n')}\n`;
  const introduction = `# Settings

<!-- Generated from the services' settings by \`npm run generate\`. -->

Every setting is a flag of \`podtender run\`, and a variable: \`--page-size\` is \`PODTENDER_PAGE_SIZE\`. The flag wins. Where
services share a process, \`PODTENDER_WATCHER__PAGE_SIZE\` sets it for that service alone, and wins over the common variable. In the
chart it is \`<service>.settings.pageSize\`; the chart itself sets those for the cluster, NATS and what is watched, from
[its own values](../../deploy/chart/values.yaml). A duration needs a unit: \`500ms\`, \`30s\`, \`1h30m\`, \`7d\`. A bad setting stops
the service with exit code 2 and one line that names it.
`;
  const own = Object.entries(OWN).filter(([, settings]) => settings.length > 0);
  const sections = [section('Every service', COMMON), ...own.map(([name, settings]) => section(name, settings))];
  return expectFile('docs/reference/settings.md', [introduction, ...sections].join('\n'));
});

test('the page of commands follows their help', async () => {
  const rowOf = ({ flags, description, defaultValue, defaultValueDescription }) => {
    const fallback = defaultValueDescription ?? (typeof defaultValue === 'string' && defaultValue);
    return `| \`${flags}\` | ${description.replace(/[|<*]/g, '\\$&')}${fallback ? ` (default: ${fallback})` : ''} |`;
  };
  const sectionsOf = (command, path, summary) => {
    const help = command.createHelp();
    const rows = command.options.filter(({ hidden }) => !hidden).map(rowOf);
    const table = rows.length > 0 ? `\n| Flag | Meaning |\n|---|---|\n${rows.join('\n')}\n` : '';
    const own = `## ${path}\n\n${summary[0].toUpperCase()}${summary.slice(1)}.\n\n\`podtender ${path} ${command.usage()}\`\n${table}`;
    const children = help.visibleCommands(command).filter((each) => each.name() !== 'help');
    return [own, ...children.flatMap((each) => sectionsOf(each, `${path} ${each.name()}`, each.description()))];
  };
  const introduction = `# Commands

<!-- Generated from the commands' help by \`npm run generate\`. -->

This page lists every command with its flags. [The command line](cli.md) has the exit codes, and how the command reaches a cluster.
`;
  const sections = [];
  for (const [name, summary] of Object.entries(SUMMARIES))
    sections.push(...sectionsOf(await COMMANDS[name](), name, summary));
  return expectFile('docs/reference/commands.md', [introduction, ...sections].join('\n'));
});

test('the table of causes follows their union', () => {
  const table = (causes) =>
    [
      '| `cause` | Meaning |',
      '|---|---|',
      ...Object.entries(causes).map(([name, text]) => `| \`${name}\` | ${text} |`),
    ].join('\n');
  return expectFile(
    'docs/reference/causes.md',
    `# Causes

<!-- Generated from packages/diagnosis/src/cause.ts by \`npm run generate\`. -->

Every answer of \`explain\` and \`wait\`, and every incident, names its cause with one of these words. The words are stable, so
a program or an alert route may rely on them. Later releases may add more.

## In any cluster

${table(CAUSES.kubernetes)}

## Where podtender has a part

${table(CAUSES.podtender)}
`,
  );
});

function fieldsOf(schema, path) {
  if (schema.items) return fieldsOf(schema.items, `${path}[]`);
  const children = Object.entries(schema.properties ?? {});
  return children.flatMap(([key, child]) => [
    `${path}.${key}${typeof child.type === 'string' ? `: ${child.type}` : ''}`,
    ...fieldsOf(child, `${path}.${key}`),
  ]);
}

const METRICS = await metrics(DEFINED);

function publicSurface() {
  return [
    ...CHANNELS.map(([, { address }]) => `subject ${address}`),
    ...CHANNELS.flatMap(([name, { message }]) => fieldsOf(jsonSchema(message), `field ${name}`)),
    ...CHANNELS.flatMap(([name, { request }]) => (request ? fieldsOf(jsonSchema(request), `request ${name}`) : [])),
    ...Object.entries(EVENT_KINDS).flatMap(([topic, kinds]) => kinds.map((what) => `event ${topic}.${what}`)),
    ...Object.entries({ all: METADATA, ...BUILT_IN }).flatMap(([resource, { fields, annotations }]) =>
      [...fields, ...annotations].map((kept) => `kept ${resource} ${kept}`),
    ),
    ...Object.entries({ all: COMMON, ...OWN }).flatMap(([service, settings]) =>
      settings.map(({ flag }) => `flag ${service} --${flag}`),
    ),
    ...fieldsOf(valuesSchema(), 'value '),
    ...Object.values(CAUSES).flatMap((causes) => Object.keys(causes).map((cause) => `cause ${cause}`)),
    ...METRICS,
    ...clientExports(),
  ];
}

const released = () => readFileSync('test/generated/released.txt', 'utf8').split('\n').filter(Boolean);

test('no released subject, field, flag, chart value, metric or export has disappeared', () => {
  const present = new Set(publicSurface());
  expect(released().filter((line) => !present.has(line))).toEqual([]);
});

test('everything public is on the list of what is released, which only grows', async () => {
  await expect(`${[...new Set([...released(), ...publicSurface()])].sort().join('\n')}\n`).toMatchFileSnapshot(
    'released.txt',
  );
});
