import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { Catalog, listMigrators } from '@podtender/migrations';
import type { Manager } from '@podtender/runtime';
import { certificateSource, type CertificateSource } from '../certificates.ts';
import type { Settings } from '../config.ts';
import type { Migrators } from '../migrators.ts';
import { expiryOf, type KeyPair } from '../rotation.ts';
import {
  bundlesOf,
  namespaceWebhooks,
  readConfiguration,
  trusting,
  writeConfiguration,
  type Configuration,
} from '../webhook-configurations.ts';

const TOPIC = "the webhook's certificate and configuration";

/** Keeps the certificate and the webhook configurations up to date. Every replica does, and every write is conditional. */
export class WebhookReconciler {
  readonly #certificates: CertificateSource;
  #serving: KeyPair | undefined;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly migrators: Migrators,
    /** Called with each new certificate. */
    private readonly serve: (pair: KeyPair) => Promise<void>,
  ) {
    this.#certificates = certificateSource(manager.kube, manager.settings);
    manager.metrics.gauge('certificate_expiry_seconds', "How long the webhook's certificate is still valid.", [], () =>
      this.#serving ? [[{}, (expiryOf(this.#serving) - Date.now()) / 1000]] : [],
    );
  }

  start(): void {
    const reconcileNow = this.manager.repeat(
      { topic: TOPIC, everyMs: this.manager.settings.webhookSyncInterval },
      async (signal) => {
        while (!signal.aborted) if (await this.#reconcile()) return;
      },
    );
    // A namespace may have got its first Migrator, or lost its last.
    this.migrators.view.listeners.add({ onChange: ({ before, after }) => (before && after) ?? reconcileNow() });
  }

  /** False if it lost a race, and must read again. */
  async #reconcile(): Promise<boolean> {
    const { kube, settings, log } = this.manager;
    const names = settings.webhookName ? ['required', 'namespaces'].map((end) => `${settings.webhookName}-${end}`) : [];
    // Read these before the Secret, so that writing a bundle from an outdated Secret fails on the resourceVersion.
    const [required, namespaces] = await Promise.all(names.map((name) => readConfiguration(kube, name)));
    const { serving, bundle } = await this.#certificates([required, namespaces].flatMap(bundlesOf));
    try {
      if (names.length === 0) return true;
      if (!required || !namespaces) {
        throw new Error(
          `there is no MutatingWebhookConfiguration ${names[required ? 1 : 0]}, so pods are not held; apply the chart again`,
        );
      }
      return await this.#configure(required, namespaces, bundle);
    } finally {
      if (!isDeepStrictEqual(serving, this.#serving)) {
        // Throws if the certificate and key files were read in mid-update; the previous certificate then stays in use.
        createSecureContext(serving);
        await this.serve(serving);
        this.#serving = serving;
        log.info({ expires: new Date(expiryOf(serving)) }, 'serving a new certificate');
      }
    }
  }

  async #configure(required: Configuration, namespaces: Configuration, bundle: string | undefined): Promise<boolean> {
    const { kube, settings, signal } = this.manager;
    const model = bundle === undefined ? required : trusting(required, bundle);
    if (!isDeepStrictEqual(model, required) && !(await writeConfiguration(kube, model))) return false;
    const fits = (guarded: string[]): boolean =>
      isDeepStrictEqual(namespaceWebhooks(model, guarded), namespaces.webhooks);
    const known = this.migrators.namespaces;
    if (known && fits(known)) return true;
    const guarded = new Catalog(await listMigrators(kube, settings.namespaces, signal)).namespaces;
    return fits(guarded) || writeConfiguration(kube, { ...namespaces, webhooks: namespaceWebhooks(model, guarded) });
  }
}
