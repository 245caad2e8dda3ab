import { build, install } from './checkout.mjs';

await install();
await build();

// npm runs this in the checkout, but a relative --kubeconfig is relative to where the user is.
process.chdir(process.env.INIT_CWD ?? '.');
const args = process.argv.slice(2);
const ownCluster = args.some((arg) => arg.startsWith('--kubeconfig'));
process.argv.splice(2, 0, 'sandbox', 'start', ...(ownCluster ? [] : ['--examples']));

// If npm is killed outright, nothing else would tell this process to stop the sandbox.
const parent = process.ppid;
setInterval(() => process.ppid === parent || process.kill(process.pid, 'SIGTERM'), 500).unref();

await import('../dist/podtender.mjs');
