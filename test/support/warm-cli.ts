// Most of a command's time is Node.js loading it, so tests of what it prints share a few processes.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';

const TIMEOUT_MS = 170_000;
const idle = [];

function startHost(env) {
  const child = fork('test/support/cli-host.mjs', ['dist/lib/cli.mjs'], {
    env,
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  // A command's timeout is what keeps the test's process alive.
  for (const handle of [child, child.channel, child.stderr]) handle.unref();
  const crash = text(child.stderr).then((said) => [{ crashed: said }]);
  return { child, crash };
}

/** Gives the command's exit code and output. `env` is its whole environment. */
export async function runWarm(args, env) {
  const host = idle.pop() ?? startHost(env);
  const { child, crash } = host;
  const timer = setTimeout(() => child.kill('SIGKILL'), TIMEOUT_MS);
  child.send({ args, env });
  const [{ result, spent, crashed }] = await Promise.race([once(child, 'message'), crash]);
  clearTimeout(timer);
  if (!result) throw new Error(`podtender ${args.join(' ')} has crashed or timed out\n${crashed}`);
  if (spent) child.disconnect();
  else idle.push(host);
  return result;
}
