// An emulated Debian machine with systemd and cgroup v2, and no network. It sees the host's programs read-only.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { shellQuote, waitFor } from '@podtender/async';
import { defaultCacheDir, run } from '@podtender/programs';

const PACKAGES = ['qemu-system-x86', 'qemu-system-data', 'seabios', 'linux-image-amd64', 'systemd'];
const MODULES =
  /^(fs\/(9p|netfs|fscache|ext4|jbd2|mbcache|fuse|overlayfs)|net\/(9p|netfilter|ipv[46]\/netfilter|bridge|802\/|llc)|drivers\/(virtio|block\/(loop|virtio_blk)|net\/veth)|lib\/(lib)?crc|crypto\/crc32c).*\.ko/;
const LIBRARIES = ['lib/x86_64-linux-gnu', 'usr/lib/x86_64-linux-gnu', 'usr/lib/x86_64-linux-gnu/systemd'];

/** Runs the scripts that the host puts into the shared folder, in turn. */
const AGENT = `n=0
while :; do
  until [ -e /exchange/$n.sh ]; do sleep 0.5; done
  sh -e /exchange/$n.sh >/exchange/$n.out 2>&1 </dev/null
  echo $? >/exchange/$n.code
  n=$((n + 1))
done`;

/** apt leaves out a package that the host has, so a file is either among those unpacked or the host's own. */
function locate(root, path) {
  const found = [root, join(root, 'usr'), '/', '/usr'].map((base) => join(base, path)).find((each) => existsSync(each));
  if (!found) throw new Error(`${path} is neither in ${root} nor installed`);
  return found;
}

const libraryPath = (root) => LIBRARIES.map((folder) => join(root, folder)).join(':');

/** The outermost of the folders that hold the checkout and these programs. */
function foldersToShare(programs, names) {
  const files = [process.execPath, ...names.map((name) => programs.path(name))];
  const folders = [...files, ...files.map((file) => realpathSync(file))].map((file) => dirname(file));
  const all = [...new Set(['/usr', defaultCacheDir(), process.cwd(), ...folders].map((each) => realpathSync(each)))];
  return all.filter((folder) => !all.some((other) => folder.startsWith(`${other}/`)));
}

function writeGuestFiles(workDir, root) {
  const path = `${dirname(process.execPath)}:${process.env.PATH}:/usr/sbin:/usr/bin`;
  const systemdRun = `LD_LIBRARY_PATH=${shellQuote(libraryPath(root))} exec ${shellQuote(locate(root, 'bin/systemd-run'))} "$@"`;
  const files = {
    passwd: 'root:x:0:0::/root:/bin/sh\n',
    group: 'root:x:0:\n',
    hosts: '127.0.0.1 localhost\n',
    'resolv.conf': '',
    'machine-id': `${'1'.repeat(32)}\n`,
    'bin/systemd-run': `#!/bin/sh\n${systemdRun}\n`,
    agent: `export HOME=/root GOGC=300 PATH=/etc/bin:${shellQuote(path)} PODTENDER_CACHE_DIR=${shellQuote(realpathSync(defaultCacheDir()))}\n${AGENT}`,
    'units/agent.service':
      '[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/sh /etc/agent\nLimitNOFILE=524288\nTasksMax=infinity\n',
    'start-systemd': `chmod +x /etc/bin/*; ln -s /proc/mounts /etc/mtab
      export SYSTEMD_UNIT_PATH=/etc/units SYSTEMD_GENERATOR_PATH=/none LD_LIBRARY_PATH=${shellQuote(libraryPath(root))}
      exec ${shellQuote(locate(root, 'lib/systemd/systemd'))} --unit=agent.service`,
  };
  for (const [name, content] of Object.entries(files)) workDir.write(`initramfs/guest/etc/${name}`, content);
  for (const name of ['/etc/alternatives', '/etc/mke2fs.conf', '/etc/protocols'].filter((each) => existsSync(each)))
    cpSync(name, workDir.data('initramfs', 'guest', name), { recursive: true, verbatimSymlinks: true });
}

async function buildInitramfs(workDir, root, version, shares) {
  const [busybox, folder] = [workDir.programs.path('busybox'), workDir.data('initramfs')];
  const modules = join('lib', 'modules', version, 'kernel');
  const source = locate(root, modules);
  for (const file of readdirSync(source, { recursive: true }).filter((each) => MODULES.test(each)))
    cpSync(join(source, file), join(folder, modules, file));
  await run([busybox, 'depmod', '-b', folder, version]);
  cpSync(busybox, join(folder, 'bin', 'busybox'), { dereference: true });
  cpSync(join(import.meta.dirname, 'virtual-machine-init.sh'), join(folder, 'init'));
  workDir.write('initramfs/shares', shares.map((each, index) => `share${index} ${each}\n`).join(''));
  writeGuestFiles(workDir, root);
  await run(['sh', '-ec', 'chmod +x init; find . | "$0" cpio -o -H newc >../initramfs.cpio', busybox], { cwd: folder });
  return workDir.data('initramfs.cpio');
}

/** `needed` names the programs that will be run in it. It ends with the processes of `workDir`. */
export async function bootVirtualMachine(workDir, needed) {
  const { programs } = workDir;
  await programs.ensure([...needed, 'busybox', 'mkfs.ext4']);
  const root = await programs.unpack(PACKAGES);
  const boot = locate(root, 'boot');
  const kernel = readdirSync(boot).findLast((name) => name.startsWith('vmlinuz-'));
  const shares = foldersToShare(programs, needed);
  const [disk, exchange] = [workDir.data('root.img'), workDir.data('exchange')];
  mkdirSync(exchange);
  await run([programs.path('mkfs.ext4'), '-q', '-O', '^has_journal', disk, '16G'], { env: programs.environment() });
  const virtfs = (tag, path, mode) => ['-virtfs', `local,path=${path},mount_tag=${tag},security_model=none,${mode}`];
  const command = [
    locate(root, 'bin/qemu-system-x86_64'),
    ...'-accel tcg -cpu Nehalem -m 4096 -nic none -nodefaults -display none -serial stdio -no-reboot'.split(' '),
    // The guest's clock counts its instructions. On the real clock, a busy host makes Kubernetes' own calls time out,
    // and their retries then keep it from ever starting.
    ...['-icount', 'shift=0'],
    ...['-L', locate(root, 'share/qemu'), '-L', locate(root, 'share/seabios')],
    ...['-kernel', join(boot, kernel), '-append', 'console=ttyS0 quiet panic=-1 mitigations=off'],
    ...['-initrd', await buildInitramfs(workDir, root, kernel.slice('vmlinuz-'.length), shares)],
    ...['-drive', `file=${disk},format=raw,if=virtio,cache=unsafe`],
    ...virtfs('exchange', exchange, 'readonly=off'),
    ...shares.flatMap((path, index) => virtfs(`share${index}`, path, 'readonly=on,multidevs=remap')),
  ];
  const env = { LD_LIBRARY_PATH: libraryPath(root), QEMU_MODULE_DIR: locate(root, 'lib/x86_64-linux-gnu/qemu') };
  const qemu = workDir.processes.start('qemu', command, { env });

  let scripts = 0;
  /** Runs a script as root, with `sh -e`, and gives its exit code and all that it printed. */
  async function sh(script, timeoutMs = 600_000) {
    const file = join(exchange, String(scripts++));
    renameSync(workDir.write('script', script), `${file}.sh`);
    const read = (kind) => (existsSync(`${file}.${kind}`) ? readFileSync(`${file}.${kind}`, 'utf8') : '');
    const ended = () => read('code') !== '' || !qemu.running;
    await waitFor(`the script ${file}.sh`, ended, { timeoutMs, intervalMs: 250 }).catch((error) => {
      throw new Error(`${error.message}, which printed:\n${read('out')}`);
    });
    if (read('code') === '') throw new Error(`the virtual machine has stopped:\n${qemu.log().slice(-4000)}`);
    return { code: Number(read('code')), output: read('out') };
  }
  return { sh };
}
