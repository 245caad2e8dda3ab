// Runs one command of the built command line after another, and so loads its libraries once.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers';
import { pathToFileURL } from 'node:url';

const [, , entry] = process.argv;
const exit = process.exit.bind(process);

function capture(output, name) {
  process[name].removeAllListeners('error').write = (text, done) => {
    output[name] += text;
    if (done) process.nextTick(done);
    return true;
  };
}

/** A timer, a socket or a clean-up that a command has left could reach into the next one. */
function isSpent() {
  return process.listenerCount('exit') > 0 || process.getActiveResourcesInfo().some((kind) => kind !== 'PipeWrap');
}

process.on('disconnect', () => exit());
process.on('message', ({ args, env }) => {
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) capture(output, name);
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.removeAllListeners(signal);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.argv.splice(2, Infinity, ...args);
  process.exitCode = undefined;
  process.exit = () => {
    const result = { code: process.exitCode ?? 0, ...output };
    // Sockets that the command has closed take a moment to go.
    setTimeout(() => process.send({ result, spent: isSpent() }), 5).unref();
  };
  // The query makes Node.js run the entry again. What that imports stays loaded.
  void import(`${pathToFileURL(entry)}?${randomUUID()}`);
});
