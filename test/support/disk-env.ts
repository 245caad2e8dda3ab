import { randomBytes } from 'node:crypto';
import {
  AccountSASPermissions,
  ContainerSASPermissions,
  generateBlobSASQueryParameters,
  generateAccountSASQueryParameters,
  StorageSharedKeyCredential,
} from '@azure/storage-blob';
import { serviceWithKey } from '@podtender/azure-disks';
import { allPages, ask } from '@podtender/bus';
import { DISK_DRIVER, DISK_LOOK_UPS } from '@podtender/contracts';
import { METADATA, parseDiskUri, readGivenAccount } from '@podtender/disks';
import { unless } from '@podtender/kube';
import { apply, FakeResourceManager } from '@podtender/sandbox';
import { BlobProxy } from './blob-proxy.ts';
import { eventually } from './test-env.ts';

export const VOLUMES = '/api/v1/persistentvolumes';
const CLASSES = '/apis/storage.k8s.io/v1/storageclasses';
const BRISK = { inUseInterval: '300ms', sweepInterval: '10m' };

/** A real account, if the user has named one. It is then the one that the Secret gives. */
const CONNECTION_STRING = process.env.AZURE_TEST_CONNECTION_STRING;
export const OUTSIDE =
  CONNECTION_STRING && readGivenAccount({ connectionString: CONNECTION_STRING }, 'core.windows.net');

/** A signature covers the path, which differs at the proxy. So there it gives way to a SAS. */
function routeOutside({ pathname, search }, headers) {
  const { endpoint, account, key } = OUTSIDE;
  const target = new URL(endpoint + pathname.slice(account.length + 1) + search);
  if (!headers.authorization) return target;
  delete headers.authorization;
  const credential = new StorageSharedKeyCredential(account, key);
  const expiresOn = new Date(Date.now() + 3_600_000);
  const [, , containerName, blob] = pathname.split('/');
  // Only an account's SAS can make a container, and Azurite cannot resize under one.
  const sas = blob
    ? generateBlobSASQueryParameters(
        { containerName, permissions: ContainerSASPermissions.parse('rwd'), expiresOn },
        credential,
      )
    : generateAccountSASQueryParameters(
        { services: 'b', resourceTypes: 'sc', permissions: AccountSASPermissions.parse('rwlc'), expiresOn },
        credential,
      );
  return new URL(`${target}${search ? '&' : '?'}${sas}`);
}

/** One test's disks: a TestEnv with a Secret that gives an account, a Resource Manager, and a proxy before all blobs. */
export class DiskEnv {
  installation = `test-${randomBytes(6).toString('hex')}`;
  #classes = [];

  constructor(testEnv, azurite) {
    this.testEnv = testEnv;
    this.azurite = azurite;
    this.claims = `/api/v1/namespaces/${testEnv.namespace}/persistentvolumeclaims`;
    this.secrets = `/api/v1/namespaces/${testEnv.ownNamespace}/secrets`;
  }

  async open() {
    const { testEnv, azurite } = this;
    this.account = OUTSIDE?.account ?? `given${randomBytes(6).toString('hex')}`;
    if (!OUTSIDE) await azurite.addAccount(this.account);
    this.proxy = await BlobProxy.start((url, headers) =>
      url.pathname.split('/')[1] === OUTSIDE?.account
        ? routeOutside(url, headers)
        : new URL(url.pathname + url.search, azurite.endpoint()),
    );
    this.arm = await FakeResourceManager.start(testEnv.workDir, azurite);
    Object.assign(this.arm.options, { blobPort: this.proxy.port, creationMs: 0, retryAfterSeconds: 0 });
    await apply(testEnv.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: testEnv.ownNamespace } });
    await this.own('ConfigMap', 'podtender-disks', { data: { installation: this.installation } });
    await this.giveAccount();
    this.given = await this.addClass({ secretName: 'account' });
    await testEnv.start(
      'watcher',
      { services: 'disk-provisioner', resources: '' },
      { direct: true, watched: ['persistentvolumeclaims', 'persistentvolumes', 'storageclasses.storage.k8s.io'] },
    );
    return this;
  }

  /** Volumes and classes have no namespace, so they would burden the other tests. */
  async close() {
    const { testEnv } = this;
    await (this.service?.discard ? this.service.discard() : this.service?.stop('SIGKILL'));
    this.proxy?.close();
    this.arm?.close();
    for (const name of this.#classes) await unless(testEnv.api('DELETE', `${CLASSES}/${name}`), 404);
    await testEnv.api('DELETE', this.claims);
    for (const { metadata } of await this.volumes()) {
      await unless(testEnv.api('DELETE', `${VOLUMES}/${metadata.name}`), 404);
      await unless(testEnv.api('PATCH', `${VOLUMES}/${metadata.name}`, { metadata: { finalizers: null } }), 404);
    }
    for await (const { name, metadata } of OUTSIDE ? this.#blobsIn(this.account) : []) {
      if (metadata?.[METADATA.installation] !== this.installation && !name.startsWith(this.installation)) continue;
      const blob = this.container().getBlobClient(name);
      await blob
        .getBlobLeaseClient()
        .breakLease(0)
        .catch(() => {});
      await blob.delete({ deleteSnapshots: 'include' });
    }
  }

  own(kind, name, content) {
    return apply(this.testEnv.kube, {
      apiVersion: 'v1',
      kind,
      metadata: { name, namespace: this.testEnv.ownNamespace },
      ...content,
    });
  }

  keyOf(account = this.account) {
    return account === OUTSIDE?.account ? OUTSIDE.key : this.azurite.keysOf(account)[0];
  }

  endpoint(account = this.account) {
    return `http://127.0.0.1:${this.proxy.port}/${account}`;
  }

  giveAccount() {
    const connectionString = `AccountName=${this.account};AccountKey=${this.keyOf()};BlobEndpoint=${this.endpoint()}`;
    return this.own('Secret', 'account', { stringData: { connectionString } });
  }

  async start(settings = {}, options = {}) {
    this.service = await this.testEnv.start(
      'disk-provisioner',
      { ...BRISK, ...settings },
      { env: this.arm.environment, ...options },
    );
    return this.service;
  }

  async restart(settings) {
    await this.testEnv.crash(this.service);
    return this.start(settings);
  }

  async addClass(parameters = {}, { name = `${this.testEnv.namespace}-${this.#classes.length}`, ...more } = {}) {
    this.#classes.push(name);
    await this.testEnv.api('POST', CLASSES, {
      metadata: { name },
      provisioner: DISK_DRIVER,
      parameters,
      allowVolumeExpansion: true,
      ...more,
    });
    return name;
  }

  deleteClass(name) {
    return this.testEnv.api('DELETE', `${CLASSES}/${name}`);
  }

  claim(name, { storage = '1Gi', storageClassName = this.given, ...spec } = {}) {
    const all = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, storageClassName, ...spec };
    return this.testEnv.api('POST', this.claims, { metadata: { name }, spec: all });
  }

  getClaim(name) {
    return unless(this.testEnv.api('GET', `${this.claims}/${name}`), 404);
  }

  getVolume(name) {
    return unless(this.testEnv.api('GET', `${VOLUMES}/${name}`), 404);
  }

  resize(name, storage) {
    return this.testEnv.api('PATCH', `${this.claims}/${name}`, { spec: { resources: { requests: { storage } } } });
  }

  deleteClaim(name) {
    return this.testEnv.api('DELETE', `${this.claims}/${name}`);
  }

  /** Waits until the claim is bound and let go of, and gives its volume and blob. */
  async bound(name, timeoutMs) {
    const claim = await eventually(
      `${name} to be bound`,
      async () => {
        const found = await this.getClaim(name);
        return found.status.phase === 'Bound' && !found.metadata.finalizers.join().includes('podtender') && found;
      },
      timeoutMs,
    );
    const volume = await this.getVolume(claim.spec.volumeName);
    const uri = volume.spec.csi.volumeHandle;
    return { claim, volume, name: volume.metadata.name, uri, account: parseDiskUri(uri).account, blob: this.blob(uri) };
  }

  async disk(name, spec) {
    await this.claim(name, spec);
    return this.bound(name);
  }

  async manyDisks(count, spec, prefix = 'many') {
    const names = Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
    await Promise.all(names.map((name) => this.claim(name, spec)));
    const disks = [];
    // They are bound in no order, so the first can be the last.
    for (const name of names) disks.push(await this.bound(name, 60_000 + count * 1000));
    return disks;
  }

  gone(volume) {
    return eventually(`${volume} to go`, async () => !(await this.getVolume(volume)));
  }

  async volumes() {
    const { items } = await this.testEnv.api('GET', VOLUMES);
    return items.filter(({ spec }) => spec.csi?.nodeStageSecretRef?.namespace === this.testEnv.ownNamespace);
  }

  async records() {
    const { items } = await this.testEnv.api('GET', `${this.secrets}?labelSelector=podtender.io/disk-record`);
    return items.map(({ metadata }) => JSON.parse(metadata.annotations['podtender.io/record']));
  }

  /** As the kubelet would hand it to a node. */
  async sasOf({ spec }) {
    const { data } = await this.testEnv.api('GET', `${this.secrets}/${spec.csi.nodeStageSecretRef.name}`);
    return atob(data.sasToken);
  }

  /** Not through the proxy. */
  container(account = this.account, name = 'vhds') {
    const endpoint = account === OUTSIDE?.account ? OUTSIDE.endpoint : this.azurite.endpoint({ account });
    return serviceWithKey(endpoint, this.keyOf(account)).getContainerClient(name);
  }

  blob(uri) {
    const { account, container, blob } = parseDiskUri(uri);
    return this.container(account, container).getPageBlobClient(blob);
  }

  /** The URIs of this installation's blobs, in all accounts. */
  async blobs() {
    const uris = [];
    for (const account of [this.account, ...this.arm.accounts.all.keys()]) {
      for await (const { name, metadata } of this.#blobsIn(account)) {
        if (metadata?.[METADATA.installation] === this.installation)
          uris.push(`${this.endpoint(account)}/vhds/${name}`);
      }
    }
    return uris.sort();
  }

  async *#blobsIn(account) {
    if (await this.container(account).exists()) yield* this.container(account).listBlobsFlat({ includeMetadata: true });
  }

  /** Takes the lease as a node would. Gives what releases it. */
  async attach(blob, node = 'node-1') {
    const lease = blob.getBlobLeaseClient();
    await lease.acquireLease(-1);
    const { metadata } = await blob.getProperties();
    await blob.setMetadata({ ...metadata, [METADATA.node]: node }, { conditions: { leaseId: lease.leaseId } });
    return () => lease.releaseLease();
  }

  ask(method, request = {}) {
    return allPages((paging) => ask(this.testEnv.bus, DISK_LOOK_UPS[method], { ...request, ...paging }, 30_000));
  }

  armCalls(kind) {
    return this.arm.calls.filter((call) => call.kind === kind);
  }

  volumeEvent(volume, reason) {
    return eventually(`a ${reason} Event on ${volume}`, async () => {
      const selector = `involvedObject.name=${volume},reason=${reason}`;
      return (await this.testEnv.api('GET', `/api/v1/namespaces/default/events?fieldSelector=${selector}`)).items[0];
    });
  }

  /** Kills the provisioner when a call has taken effect, before it hears of that. */
  killAfter = ({ response, pass }) => {
    const { writeHead } = response;
    response.writeHead = (...answer) => {
      this.service.signal('SIGKILL');
      return writeHead.apply(response, answer);
    };
    return pass();
  };
}
