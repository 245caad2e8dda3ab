import { parseSettings } from '@podtender/runtime/settings';
import { policyOf, policySettings, type Rule } from '@podtender/sidecars';
import { Command } from 'commander';
import { flagsOf } from '../connect.ts';
import { withExamples } from '../help.ts';
import { isDataFormat, outputOption, printData, Table } from '../output.ts';

export function withPolicyOptions(command: Command): Command {
  return command
    .option('--sidecar-rules-file <file>', 'sidecar rules of your own, as the sidecar-unmounter takes them')
    .option('--built-in-rules <names>', 'the built-in sidecar rules that are on (default: all)');
}

export function policyFlags(command: Command): string[] {
  return flagsOf(command, policySettings);
}

function actionsOf({ stop = [], stoppedBy }: Rule): string {
  const actions = stop.map(({ after, http, exec, unmount, signal }, index) => {
    const called = http && `${http.method ?? 'POST'} :${http.port}${http.path}`;
    const action = called ?? exec?.join(' ') ?? (unmount && `unmount ${unmount}`) ?? (signal && `SIG${signal}`);
    return `${index === 0 ? '' : after ? `; after ${after}, ` : ', or else '}${action ?? 'preStop'}`;
  });
  return stoppedBy ? `left to ${stoppedBy}` : actions.join('');
}

function rowOf(rule: Rule): string[] {
  const patterns = (rule.match ?? []).flatMap(({ containers = [], images = [] }) => [...containers, ...images]);
  return [rule.name, rule.stoppedBy ? '-' : String(rule.order), [...new Set(patterns)].join() || '-', actionsOf(rule)];
}

export function sidecarRulesCommand(): Command {
  const command = new Command('sidecar-rules').addOption(outputOption());
  withExamples(
    command,
    'sidecar-rules -o yaml # the built-in rules in full',
    'sidecar-rules --sidecar-rules-file rules.yaml',
  );
  return withPolicyOptions(command).action(({ output }: { output?: string }) => {
    const { rules } = policyOf(parseSettings(policySettings, policyFlags(command), process.env));
    const items: unknown = JSON.parse(JSON.stringify(rules.map((rule) => ({ ...rule, matchers: undefined }))));
    if (isDataFormat(output)) printData(output, { items, synced: true });
    else new Table(['NAME', 'ORDER', 'CONTAINERS OR IMAGES', 'STOP']).print(rules.map(rowOf));
  });
}
