import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { checkServerIdentity, createSecureContext, type SecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { ExecPlugin } from './exec-plugin.ts';
import { loadContext, type ClusterChoice, type Context } from './kubeconfig.ts';
import { hostOf, proxyFromEnvironment } from '@podtender/async/proxy';

export type RequestOptions = https.RequestOptions & { allowPartialTrustChain: boolean };

const REAPPLY_AFTER_MS = 10_000;

function pluginFor({ config, exec, execExtension }: Context): ExecPlugin | undefined {
  const [user, cluster] = [config.getCurrentUser(), config.getCurrentCluster()];
  // As in kubectl, a token or certificate in the kubeconfig takes precedence over the exec plugin.
  if (!exec || !cluster || user?.token || user?.certData || user?.certFile) return undefined;
  return new ExecPlugin(exec, {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': cluster.caFile ? readFileSync(cluster.caFile, 'base64') : cluster.caData,
    'proxy-url': cluster.proxyUrl,
    config: execExtension,
  });
}

/** Where the API server is, and how to prove who we are. */
export class Credentials {
  #context: Context;
  #plugin: ExecPlugin | undefined;
  /** The chosen cluster and user, as passed to client-node. */
  #effective = new KubeConfig();
  #applied: { options: Promise<RequestOptions>; at: number } | undefined;
  #tls: { inputs: unknown; secureContext: SecureContext } | undefined;
  readonly #agent: http.Agent;

  constructor(private readonly choice: ClusterChoice) {
    this.#context = loadContext(choice);
    this.#agent = new (this.server.startsWith('https:') ? https : http).Agent({ keepAlive: true, maxFreeSockets: 32 });
  }

  get server(): string {
    return this.#context.config.getCurrentCluster()?.server ?? '';
  }

  /** The namespace of the context, or of the pod. */
  get namespace(): string | undefined {
    const { config } = this.#context;
    return config.getContextObject(config.currentContext)?.namespace;
  }

  requestOptions(): Promise<RequestOptions> {
    if (!this.#applied || performance.now() - this.#applied.at > REAPPLY_AFTER_MS) {
      this.#applied = { options: this.#apply(), at: performance.now() };
    }
    return this.#applied.options;
  }

  /** After a 401: the token or the kubeconfig may have been replaced. Calls that were refused together reload once. */
  reload(refused: Promise<RequestOptions>): void {
    if (this.#applied?.options !== refused) return;
    const reloaded = loadContext({ ...this.choice, context: this.#context.config.currentContext });
    // Never switch clusters because the kubeconfig was edited.
    if (reloaded.config.getCurrentCluster()?.server === this.server) this.#context = reloaded;
    this.#effective = new KubeConfig();
    this.#applied = this.#plugin = undefined;
  }

  close(): void {
    this.#agent.destroy();
  }

  /** In a pod, HTTPS_PROXY is meant for Azure or an alert receiver; the API server is reached directly. */
  #proxyFor({ proxyUrl, server }: Cluster): string | undefined {
    const proxy = proxyUrl || (this.choice.kubeconfig && proxyFromEnvironment(server, process.env));
    // With socks5h the proxy resolves the host name, as it does for kubectl.
    return proxy ? proxy.replace(/^socks5:/, 'socks5h:') : undefined;
  }

  async #apply(): Promise<RequestOptions> {
    const { config, impersonation } = this.#context;
    const [cluster, user] = [config.getCurrentCluster(), config.getCurrentUser()];
    if (!cluster) throw new Error('the kubeconfig has no cluster');
    // Like kubectl, send no credentials over plain HTTP.
    const anonymous = cluster.server.startsWith('http:');
    const proxyUrl = this.#proxyFor(cluster);
    const { token, clientCertificateData: cert, clientKeyData: key } = anonymous ? {} : await this.#fromPlugin();
    this.#effective.loadFromClusterAndUser(
      { ...cluster, proxyUrl, skipTLSVerify: anonymous || cluster.skipTLSVerify },
      anonymous ? { name: '', impersonateUser: user?.impersonateUser } : { name: '', ...user, ...(token && { token }) },
    );
    const headers: Record<string, string | string[]> = { ...impersonation };
    // Go trusts any certificate that is named as the authority, and not only a root.
    const options: RequestOptions = { headers, allowPartialTrustChain: true, ...(cert && { cert, key }) };
    await this.#effective.applyToHTTPSOptions(options);
    // A token file may end in a newline.
    if (typeof headers.Authorization === 'string') headers.Authorization = headers.Authorization.trim();
    // The library makes a new agent each time, which would cost a TLS handshake for each call.
    if (!proxyUrl) return { ...options, ...this.#sharedTls(options), agent: this.#agent };
    // Through a proxy tunnel, Node.js would check the certificate against `localhost` if the server is an IP address.
    const name = cluster.tlsServerName ?? hostOf(cluster.server);
    return { ...options, checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate) };
  }

  /** Shares one TLS context. Otherwise each connection builds its own, with a copy of Node.js's root certificates. */
  #sharedTls({ ca, cert, key, allowPartialTrustChain }: RequestOptions): { secureContext: SecureContext } {
    const inputs = { ca, cert, key, allowPartialTrustChain };
    if (!this.#tls || !isDeepStrictEqual(inputs, this.#tls.inputs))
      this.#tls = { inputs, secureContext: createSecureContext(inputs) };
    return { secureContext: this.#tls.secureContext };
  }

  async #fromPlugin(): Promise<Partial<Awaited<ReturnType<ExecPlugin['credential']>>>> {
    this.#plugin ??= pluginFor(this.#context);
    return (await this.#plugin?.credential()) ?? {};
  }
}
