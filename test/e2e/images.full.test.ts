// Both Dockerfiles, built by buildah on a base that is made here: Debian 12 with Node.js 24, as `node:24-slim` is.
import { machine } from 'node:os';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { IMAGE } from '@podtender/manifests';
import { Programs, run } from '@podtender/programs';
import { NODE_TOOLS, reachHost } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { kubectl, succeeds } from '../support/helm.ts';
import { Migrations } from '../support/migrations.ts';
import { startRegistry } from '../support/registry.ts';
import { releaseFor, untilWell } from '../support/release.ts';
import { app, runPod, untilPhase } from '../support/sidecar-pods.ts';
import { logOf } from '../support/stand-ins.ts';

const timeout = 900_000;

async function makeBase(programs, rootfs) {
  const debootstrap = programs.path('debootstrap');
  const env = {
    ...process.env,
    ...programs.environment(),
    DEBOOTSTRAP_DIR: join(debootstrap, '../../share/debootstrap'),
  };
  // Its mounts stay in a namespace of their own.
  await run(['unshare', '--mount', debootstrap, '--variant=minbase', 'bookworm', rootfs], { env, timeout });
  const version = /:(\d+)/.exec(IMAGE.base)[1];
  await run(
    [
      programs.find('micromamba'),
      'create',
      '-yq',
      '-p',
      join(rootfs, 'opt/node'),
      '--override-channels',
      '-c',
      'conda-forge',
      `nodejs=${version}`,
    ],
    { timeout },
  );
  await run(
    ['sh', '-ec', 'ln -s /opt/node/bin/node usr/local/bin/node; rm -r var/cache/apt/archives/*.deb opt/node/include'],
    { cwd: rootfs },
  );
  return version;
}

test(
  "both Dockerfiles build, and the services work under the image's Node.js",
  { timeout },
  async ({ testEnv, onTestFinished }) => {
    const programs = new Programs();
    for (const name of ['buildah', 'debootstrap']) await programs.ensure([name]);
    const { workDir } = testEnv;
    const [registry, version] = await Promise.all([startRegistry(workDir), makeBase(programs, workDir.data('base'))]);
    const policy = `--signature-policy=${workDir.write('policy.json', { default: [{ type: 'insecureAcceptAnything' }] })}`;
    const storage = [
      '--storage-driver=vfs',
      `--root=${workDir.data('containers')}`,
      `--runroot=${workDir.data('run')}`,
    ];
    // It runs itself again with no environment, so its libraries are laid over the system's, for it alone.
    const libraries = `usr/lib/${machine()}-linux-gnu`;
    const overlay = `mount -t overlay -o lowerdir=/${libraries}:"\${0%usr/bin/*}${libraries}" none /${libraries}; exec "$0" "$@"`;
    const buildah = async (...args) =>
      (
        await run(['unshare', '--mount', 'sh', '-c', overlay, programs.path('buildah'), ...storage, ...args], {
          timeout,
          env: { ...process.env, LD_LIBRARY_PATH: programs.environment().LD_LIBRARY_PATH },
        })
      ).trim();
    const container = await buildah('from', policy, 'scratch');
    await buildah('add', container, workDir.data('base'), '/');
    await buildah('config', '--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', '--cmd=node', container);
    await buildah('commit', policy, '--rm', container, `docker.io/library/${IMAGE.base}`);
    for (const [name, file] of Object.entries({ podtender: 'Dockerfile', 'podtender-node': 'Dockerfile.node' })) {
      const image = `${registry.host}/${name}:${VERSION}`;
      await buildah('build', policy, '--isolation=chroot', '--pull=never', '-f', `deploy/${file}`, '-t', image, 'dist');
      await buildah('push', policy, '--tls-verify=false', '--compression-level=1', image);
    }

    const forwarder = await reachHost(workDir.processes, cluster.dir, registry.port);
    onTestFinished(() => void forwarder.close());
    const tools = Object.values(NODE_TOOLS)
      .flat()
      .map((tool) => `command -v ${tool}`);
    const script = `${tools.join(' && ')} && nbdfuse --version && node /app/podtender.mjs run disk-attacher disk-server --help`;
    await runPod(testEnv, 'tools', [app(script, { image: `${registry.host}/podtender-node:${VERSION}` })]);
    await untilPhase(testEnv, 'tools', 'Succeeded');
    expect(await logOf(testEnv, 'tools', 'app')).toContain('disk-server:');

    const release = await releaseFor(testEnv, onTestFinished);
    await release.apply({
      image: { registry: registry.host },
      namespaces: [testEnv.namespace],
      diagnoser: { enabled: true },
    });
    expect(
      await succeeds(kubectl('exec', ...release.inside, 'deploy/podtender-watcher', '--', 'node', '--version')),
    ).toMatch(new RegExp(`^v${version}\\.`));
    await release.finishJob();
    const rig = new Migrations(testEnv);
    await rig.createMigrator({ spec: { command: ['true'] } });
    testEnv.afterwards(() => testEnv.api('DELETE', rig.migrators));
    await runPod(testEnv, 'web', [app()], {
      labels: { app: 'web' },
      annotations: { 'migrations.coderanger.net/required': 'true' },
    });
    expect((await untilPhase(testEnv, 'web', 'Succeeded')).spec.initContainers).toHaveLength(1);
    await untilWell(release);
    await succeeds(release.cli('check'));
  },
);
