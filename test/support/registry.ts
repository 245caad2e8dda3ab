import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Programs, run } from '@podtender/programs';
import { copyProgram, freePort } from '@podtender/sandbox';

/** The user `ada`, with the password `secret`. */
const HTPASSWD = 'ada:$2b$04$A00hJqecSmKp176SGxVfluYTqnSmROXb/h1D34YDh2n9PyOcPUYhy\n';

/** A real registry on loopback. `env` is for a user whose Docker configuration is in the test's folder. */
export async function startRegistry(workDir, { withLogin = false } = {}) {
  const programs = new Programs();
  await Promise.all([programs.ensure(['docker-registry']), programs.ensure(['crane'])]);
  const port = await freePort();
  const host = `127.0.0.1:${port}`;
  const config = workDir.write(`registry-${port}.yml`, {
    version: '0.1',
    log: { level: 'warn', accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: workDir.data(`registry-${port}`) } },
    http: { addr: host },
    ...(withLogin && { auth: { htpasswd: { realm: 'test', path: workDir.write('htpasswd', HTPASSWD) } } }),
  });
  const server = workDir.processes.start('registry', [programs.path('docker-registry'), 'serve', config], {
    env: programs.environment(),
  });
  await server.until('the registry to listen', () => fetch(`http://${host}/v2/`));
  const env = { DOCKER_CONFIG: workDir.data('docker') };
  const crane = async (...args) =>
    (await run([programs.path('crane'), ...args], { env: { ...process.env, ...env } })).trim();
  if (withLogin) await crane('auth', 'login', host, '--username=ada', '--password=secret');
  return {
    ...{ host, port, env, crane },
    /** Pushes an image of the files that `fill` writes. Each platform gets the same ones, so only this machine's can run. */
    push: async (name, fill, { platforms = ['linux/amd64', 'linux/arm64'], entrypoint = 'node' } = {}) => {
      const rootfs = workDir.data('rootfs', name.replace(':', '-'));
      mkdirSync(rootfs, { recursive: true });
      await fill(rootfs);
      // crane would compress it harder, and slower.
      await run(['tar', '-C', rootfs, '-I', 'gzip -1', '-cf', `${rootfs}.tgz`, '.']);
      const bare = await crane('append', `--new_layer=${rootfs}.tgz`, `--new_tag=${host}/${name}`);
      const images = [];
      for (const platform of platforms)
        images.push(
          await crane(
            'mutate',
            bare,
            `--set-platform=${platform}`,
            '--env=PATH=/bin',
            `--entrypoint=${entrypoint}`,
            '--cmd=repl',
            `--tag=${host}/${name}`,
          ),
        );
      if (platforms.length > 1)
        await crane('index', 'append', ...images.map((each) => `--manifest=${each}`), `--tag=${host}/${name}`);
      return `${host}/${name}`;
    },
  };
}

/** For a base that is never run. */
export const withNothing = (rootfs) => writeFileSync(join(rootfs, 'empty'), '');
export const withNode = (rootfs) => copyProgram(process.execPath, rootfs, 'bin/node');
