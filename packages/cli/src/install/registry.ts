// Registries, through crane, which signs in with Docker's own credentials and helpers.
import { Programs } from '@podtender/programs';
import { execa } from 'execa';
import { EXIT, Failure } from '../exit.ts';

export interface Reference {
  /** With the registry. */
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

const PART = String.raw`[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`;
const HOST = String.raw`(?:[-.\w]+|\[[\da-f:]+\])(?::\d+)?`;
const REFERENCE = new RegExp(
  String.raw`^(?!-)((?:${HOST}/)?${PART}(?:/${PART})*)(?::(\w[-.\w]{0,127}))?(?:@(sha256:[\da-f]{64}))?$`,
);

export function parseReference(text: string): Reference {
  const [, repository, tag, digest] = REFERENCE.exec(text.trim().replace(/^https?:\/\//, '')) ?? [];
  if (repository) return { repository, tag, digest };
  throw new Failure(
    `"${text}" is not an image name; write one such as registry.example.com/team/podtender:1.0, in lower case`,
    EXIT.usage,
  );
}

function registryOf(image: string): string {
  const [first = '', ...rest] = image.split('/');
  return rest.length > 0 && /[.:]|^localhost$/.test(first) ? first : 'docker.io';
}

export class NoSuchImage extends Error {
  constructor(
    image: string,
    readonly answer: string,
  ) {
    super(`there is no image ${image}; check its name and tag. The registry said: ${answer}`);
  }
}

const MAX_QUOTED = 600;

function explained(output: string, image: string): Error {
  // The registry's own answer comes last, after a URL whose query can be long and may be signed.
  const said = (/^Error: ([^]*)/m.exec(output)?.[1] ?? output.slice(-MAX_QUOTED))
    .replace(/(https?:\/\/[^\s?]+)\?\S*?(?="?:?(\s|$))/g, '$1')
    .replace(/\s+/g, ' ')
    .trim()
    .slice(0, MAX_QUOTED);
  const registry = registryOf(image);
  if (/error getting credentials/.test(said))
    return new Error(
      `Docker's credential helper for ${registry} failed; install it, or take it out of ~/.docker/config.json. crane said: ${said}`,
    );
  if (/UNAUTHORIZED|DENIED|401 Unauthorized|403 Forbidden/.test(said))
    return new Error(
      `${registry} refuses your login for ${image}; sign in with \`docker login ${registry}\` or \`crane auth login ${registry}\`. It said: ${said}`,
    );
  if (/MANIFEST_UNKNOWN|NAME_UNKNOWN|404 Not Found/.test(said)) return new NoSuchImage(image, said);
  if (/dial tcp|no such host|timeout|connection re(fused|set)|EOF/.test(said))
    return new Error(`cannot reach the registry ${registry}; check its name, and HTTPS_PROXY if you need one: ${said}`);
  if (/x509|HTTP response to HTTPS/.test(said))
    return new Error(
      `${registry} has no certificate that this machine trusts; add its CA, or pass --insecure: ${said}`,
    );
  return new Error(`the registry ${registry} failed for ${image}: ${said}`);
}

export interface RegistryOptions {
  insecure?: boolean | undefined;
  signal: AbortSignal;
  progress: (message: string) => void;
}

const TIMEOUT_MS = 15 * 60_000;

export class Registries {
  private constructor(
    private readonly crane: string,
    private readonly options: RegistryOptions,
  ) {}

  static async open(options: RegistryOptions): Promise<Registries> {
    const programs = new Programs(options);
    await programs.ensure(['crane']);
    return new Registries(programs.path('crane'), options);
  }

  /** Like `run`, for a command that writes to the repository. */
  async push(repository: string, args: string[], onLayer?: (how: string) => void): Promise<string> {
    return this.run(repository, args, onLayer).catch((error: unknown) => {
      if (!(error instanceof NoSuchImage)) throw error;
      throw new Error(
        `cannot push to ${repository}; check its name, and create the repository if the registry needs that first, as ECR does. The registry said: ${error.answer}`,
      );
    });
  }

  /** Runs crane; errors name `image`. `onLayer` is called for each blob that is pushed or already there. */
  async run(image: string, args: string[], onLayer?: (how: string) => void): Promise<string> {
    const { insecure, signal } = this.options;
    const running = execa(this.crane, [...args, ...(insecure ? ['--insecure'] : [])], {
      stdin: 'ignore',
      timeout: TIMEOUT_MS,
      cancelSignal: signal,
      reject: false,
    });
    running.stderr.on('data', (chunk: Buffer) => {
      for (const [, how = ''] of chunk.toString().matchAll(/(pushed|existing|mounted) blob/g)) onLayer?.(how);
    });
    const { failed, stdout, stderr, shortMessage } = await running;
    signal.throwIfAborted();
    if (failed) throw explained(stderr || (shortMessage ?? ''), image);
    return stdout;
  }
}
