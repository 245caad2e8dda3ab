// Deploys the chart beside this file with a real Helm, onto the real node, under an injector and a runner of the test's own.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { Programs } from '@podtender/programs';
import { NODE_ADDRESS, reachHost } from '@podtender/sandbox';
import { cluster } from '../../support/fixtures.ts';
import { kubectl, scratchFile, succeeds } from '../../support/helm.ts';
import { Migrations } from '../../support/migrations.ts';
import { imageValues } from '../../support/release.ts';
import { eventually, execute } from '../../support/test-env.ts';
import { oldestHelm } from '../../support/versions.ts';

export const LONG = { timeout: 900_000 };
export const HELMS = [4, 3];
export const ONE_TRY = { job: { backoffLimit: 0 } };
/** A migration that runs until `shop.unblock()`. */
export const BLOCKED = 'echo begun >>/db/journal; until test -e /db/go; do sleep 0.2; done';
const PATIENCE_MS = 240_000;

class Shop extends Migrations {
  chart = 'test/e2e/deploys/chart';

  async open({ helm = 4, runner, ...values }) {
    const { testEnv } = this;
    this.folder = join(cluster.dir, `shop-${this.namespace}`);
    this.values = { journal: this.folder, ...values };
    this.helmPath = helm === 3 ? await oldestHelm() : new Programs().path('helm');
    mkdirSync(this.folder);
    await Promise.all([imageValues(), this.register()]);
    const forwarder = await reachHost(testEnv.workDir.processes, cluster.dir, this.waiterPort);
    testEnv.afterwards(async () => {
      forwarder.close();
      await this.kubectl('delete', 'deployments,statefulsets,daemonsets,replicasets,services', '--all', '--wait=false');
    });
    const waiter = {
      waiterImage: `sandbox.local/podtender:${VERSION}`,
      waiterAddress: `${NODE_ADDRESS}:${this.waiterPort}`,
    };
    this.runnerSettings = { settleTime: '2s', retryDelay: '1s', admissionWait: '2s', leaseDuration: '30s', ...runner };
    [this.watcher, this.injector] = await Promise.all([
      this.startWatcher(),
      this.startInjector(waiter),
      this.startRunner(this.runnerSettings),
    ]);
    await Promise.all([this.injector.ready(), this.runner.ready()]);
    return this;
  }

  async restartRunner() {
    await this.testEnv.crash(this.runner);
    await this.startRunner(this.runnerSettings);
  }

  helm(...args) {
    const env = { KUBECONFIG: cluster.kubeconfig, HOME: cluster.dir };
    return execute(this.helmPath, [...args, '--namespace', this.namespace], { env, timeout: 400_000 });
  }

  upgrade(values, ...flags) {
    const file = scratchFile({ ...this.values, ...values });
    return this.helm('upgrade', '--install', 'shop', this.chart, '--values', file, ...flags);
  }

  /** An upgrade that must succeed, and whose pods then are the only ones. */
  async deploy(values = {}) {
    await succeeds(this.upgrade(values, '--wait'));
    const { build = '1', schema = build, replicas = 2, kind } = { ...this.values, ...values };
    await this.serves(schema, kind === 'DaemonSet' ? 1 : replicas);
    return this;
  }

  rollBack(...args) {
    return succeeds(this.helm('rollback', 'shop', ...args));
  }

  kubectl(...args) {
    return succeeds(kubectl('--namespace', this.namespace, ...args));
  }

  until(what, probe) {
    return eventually(what, probe, PATIENCE_MS);
  }

  lines(file) {
    const path = join(this.folder, file);
    return existsSync(path) ? readFileSync(path, 'utf8').trim().split('\n') : [];
  }

  /** All but the pods' starts. */
  get journal() {
    return this.lines('journal').filter((line) => !line.startsWith('started'));
  }

  logs(line) {
    return this.until(`"${line}" in the journal`, () => this.lines('journal').includes(line));
  }

  unblock() {
    writeFileSync(join(this.folder, 'go'), '');
  }

  async pods(selector = 'role=web') {
    return (await this.testEnv.api('GET', `${this.testEnv.pods}?labelSelector=${selector}`)).items;
  }

  /** The uids of the web pods that run and are not being stopped. */
  async serving() {
    const running = (await this.pods()).filter(
      ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp,
    );
    return running.map(({ metadata }) => metadata.uid).sort();
  }

  serves(build, count) {
    return this.until(`${count} pods of ${build} alone`, async () => {
      const found = (await this.pods()).map(({ spec, status }) => `${spec.containers[0].env[0].value} ${status.phase}`);
      if (found.join() === Array(count).fill(`${build} Running`).join()) return true;
      throw new Error(found.join());
    });
  }

  /** Waits until the condition has this status or reason, and words, and gives it. */
  condition(type, state, words = '') {
    return this.until(`${type} to be ${state} ${words}`, async () => {
      const { conditions } = (await this.migrator()).status;
      const found = conditions.find((each) => each.type === type);
      if ([found?.status, found?.reason].includes(state) && found.message.includes(words)) return found;
      throw new Error(JSON.stringify(conditions));
    });
  }
}

/** `values` are those of every upgrade, besides the major version of `helm` and the `runner`'s settings. */
export const openShop = (testEnv, values = {}) => new Shop(testEnv).open(values);
