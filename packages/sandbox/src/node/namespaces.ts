import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import type { Command } from '@podtender/programs';
import type { WorkDir } from '../work-dir.ts';
import { NODE_ADDRESS, NODE_NAME } from './addresses.ts';
import { hostHierarchies } from './cgroups.ts';
import script from './namespaces.sh?raw';

/** Accepts on a socket that was opened outside the node's network, and connects inside it. */
const FORWARDER = `process.once('message', (port, server) => server.on('connection', (outside) => {
  const inside = require('node:net').connect({ port, host: '127.0.0.1', noDelay: true });
  const drop = () => { outside.destroy(); inside.destroy(); };
  outside.setNoDelay().on('error', drop).pipe(inside).on('error', drop).pipe(outside);
}));`;

/** The command that runs `command` inside the node of the sandbox in `dir`. Any process may use it. */
export function inNode(dir: string, command: Command): Command {
  return ['/bin/sh', join(dir, 'data', 'node', 'namespaces.sh'), 'enter', ...command];
}

/** The private namespaces of a node. They end with the process that made them. */
export class Namespaces {
  private constructor(
    private readonly workDir: WorkDir,
    private readonly pid: number,
  ) {}

  static async create(workDir: WorkDir): Promise<Namespaces> {
    const group = `podtender-${randomBytes(4).toString('hex')}`;
    const lines = hostHierarchies().map(
      (each) => `${each.type} ${each.options} ${each.mountPoint} ${join(each.parent, group)}\n`,
    );
    workDir.write('node/cgroups', lines.join(''));
    const command: Command = ['/bin/sh', workDir.write('node/namespaces.sh', script), 'hold', NODE_ADDRESS, NODE_NAME];
    const holder = workDir.processes.start('namespaces', command, {
      lifeline: true,
      env: workDir.programs.environment(),
    });
    const readPid = (): number | undefined => Number(readFileSync(workDir.data('node', 'pid'), 'utf8')) || undefined;
    return new Namespaces(workDir, await holder.until("the node's namespaces", readPid));
  }

  inNetwork(command: Command): Command {
    return ['nsenter', `--target=${this.pid}`, '--net', ...command];
  }

  /** Makes a port on the node's loopback reachable on the host's, with no link between the two networks. */
  async expose(port: number): Promise<void> {
    const server = createServer().listen(port, '127.0.0.1');
    await once(server, 'listening');
    const { child } = this.workDir.processes.start('forwarder', this.inNetwork([process.execPath, '-e', FORWARDER]), {
      ipc: true,
    });
    await new Promise((resolve) => child.send(port, server, resolve));
    server.close();
  }
}
