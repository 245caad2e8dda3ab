import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import type { Command } from '@podtender/programs';
import type { Process } from '../processes.ts';
import type { WorkDir } from '../work-dir.ts';
import { FIRST_NODE, SECOND_NODE, type NodeSpec } from './addresses.ts';
import { hostHierarchies, needsScope } from './cgroups.ts';
import script from './namespaces.sh?raw';

/** Accepts on a socket that was opened outside the node's network, and connects inside it. */
const FORWARDER = `process.once('message', (port, server) => server.on('connection', (outside) => {
  const inside = require('node:net').connect({ port, host: '127.0.0.1', noDelay: true });
  const drop = () => { outside.destroy(); inside.destroy(); };
  outside.setNoDelay().on('error', drop).pipe(inside).on('error', drop).pipe(outside);
}));`;

/** The command that runs `command` inside a node of the sandbox in `dir`. Any process may use it. */
export function inNode(dir: string, command: Command, node: NodeSpec = FIRST_NODE): Command {
  return ['/bin/sh', join(dir, 'data', node.folder, 'namespaces.sh'), 'enter', ...command];
}

/** The nodes of the sandbox in `dir`. */
export function nodesIn(dir: string): NodeSpec[] {
  return [FIRST_NODE, SECOND_NODE].filter(({ folder }) => existsSync(join(dir, 'data', folder, 'namespaces.sh')));
}

/** The private namespaces of a node. They end with the process that made them. */
export class Namespaces {
  private constructor(
    private readonly workDir: WorkDir,
    private readonly holder: Process,
    readonly pid: number,
  ) {}

  static async create(workDir: WorkDir, { name, folder, suffix, address }: NodeSpec): Promise<Namespaces> {
    const hierarchies = hostHierarchies();
    const group = `podtender-${randomBytes(4).toString('hex')}${needsScope(hierarchies) ? '.scope' : ''}`;
    const lines = hierarchies.map(
      (each) => `${each.type} ${each.options} ${each.mountPoint} ${join(each.parent, group)}\n`,
    );
    workDir.write(`${folder}/cgroups`, lines.join(''));
    const command: Command = ['/bin/sh', workDir.write(`${folder}/namespaces.sh`, script), 'hold', address, name];
    const holder = workDir.processes.start(`namespaces${suffix}`, command, {
      lifeline: true,
      env: workDir.programs.environment(),
    });
    const readPid = (): number | undefined => Number(readFileSync(workDir.data(folder, 'pid'), 'utf8')) || undefined;
    return new Namespaces(workDir, holder, await holder.untilReady("the node's namespaces", readPid));
  }

  /** Kills every process inside, and removes the mounts and cgroups. */
  async stop(): Promise<void> {
    await this.holder.stop();
  }

  inNetwork(command: Command): Command {
    return ['nsenter', `--target=${this.pid}`, '--net', ...command];
  }

  /** Makes a port on the node's loopback reachable on the host's, with no link between the two networks. */
  async expose(port: number): Promise<Process> {
    const server = createServer().listen(port, '127.0.0.1');
    await once(server, 'listening');
    const forwarder = this.workDir.processes.start('forwarder', this.inNetwork([process.execPath, '-e', FORWARDER]), {
      ipc: true,
    });
    await new Promise((resolve) => forwarder.child.send(port, server, resolve));
    server.close();
    return forwarder;
  }
}
