import { run } from '@podtender/programs';
import { FREE_PORTS } from '../ports.ts';
import { FIRST_NODE, SECOND_NODE } from './addresses.ts';
import type { Namespaces } from './namespaces.ts';

const DEVICE = 'link0';
const [FIRST_END, SECOND_END] = ['10.89.0.1', '10.89.0.2'];
const UNUSED_MAC = '02:00:00:00:00:00';

/** The veth pair between the two nodes' networks. */
export class Link {
  constructor(
    private readonly first: Namespaces,
    private readonly second: Namespaces,
    private readonly env: Record<string, string>,
  ) {}

  async create(): Promise<void> {
    const up = (address: string): string[] => [
      `ip address add ${address}/30 dev ${DEVICE}`,
      `ip link set ${DEVICE} up`,
      'echo 1 >/proc/sys/net/ipv4/ip_forward',
    ];
    await this.#run(this.first, [
      `ip link add ${DEVICE} type veth peer name ${DEVICE} netns ${this.second.pid}`,
      ...up(FIRST_END),
      `ip route add ${SECOND_NODE.podRange} via ${SECOND_END}`,
    ]);
    await this.#run(this.second, [
      ...up(SECOND_END),
      `ip route replace default via ${FIRST_END}`,
      // Route the sandbox's loopback ports over the link, so that this node reaches those servers until it is cut off.
      `echo 1 >/proc/sys/net/ipv4/conf/${DEVICE}/route_localnet`,
      `iptables -t nat -A OUTPUT -d 127.0.0.1 -p tcp --dport ${FREE_PORTS.from}:${FREE_PORTS.to} -j DNAT --to ${FIRST_NODE.address}`,
      `iptables -t nat -A POSTROUTING -s 127.0.0.1 -o ${DEVICE} -j MASQUERADE`,
    ]);
  }

  /** Simulates a partition with a wrong MAC address. Taking the link down would give senders an error at once. */
  async cut(): Promise<void> {
    const misdirect = (peer: string): string =>
      `ip neigh replace ${peer} lladdr ${UNUSED_MAC} nud permanent dev ${DEVICE}`;
    await this.#run(this.first, [misdirect(SECOND_END)]);
    await this.#run(this.second, [misdirect(FIRST_END)]);
  }

  async restore(): Promise<void> {
    for (const end of [this.first, this.second]) await this.#run(end, [`ip neigh flush dev ${DEVICE} nud permanent`]);
  }

  remove(): Promise<void> {
    return this.#run(this.first, [`ip link delete ${DEVICE}`]);
  }

  async #run(end: Namespaces, lines: string[]): Promise<void> {
    await run(end.inNetwork(['/bin/sh', '-exc', lines.join('\n')]), { env: this.env });
  }
}
