import { supervise } from '@podtender/async';
import { encodeToken } from '@podtender/contracts';
import type { Bus } from './bus.ts';

/** Best-effort messages between a service's replicas. They use its NATS user's inbox, so need no extra permission. */
export class Peers {
  constructor(
    private readonly bus: Bus,
    private readonly topic: string,
  ) {}

  get #subject(): string {
    return `${this.bus.inboxPrefix}.peers.${encodeToken(this.topic)}`;
  }

  tell(news: string): void {
    if (this.bus.connected) this.bus.connection.publish(this.#subject, news);
  }

  listen(onNews: (news: string) => void, signal: AbortSignal): Promise<void> {
    return supervise({ signal, onFailure: () => undefined }, async () => {
      await this.bus.whenConnected(signal);
      const subscription = this.bus.connection.subscribe(this.#subject, {
        callback: (error, message) => void (error ?? onNews(message.string())),
      });
      await this.bus.failOnDisconnect(signal).finally(() => subscription.unsubscribe());
    });
  }
}
