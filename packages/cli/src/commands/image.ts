import { IMAGE } from '@podtender/manifests';
import { Command } from 'commander';
import { interruption } from '../exit.ts';
import { withExamples } from '../help.ts';
import { refuseOnWindows } from '../install/windows.ts';
import { print, warn } from '../output.ts';

export interface ImageOptions {
  base?: string | undefined;
  platform?: string[] | undefined;
  insecure?: boolean | undefined;
}

export function withImageOptions(command: Command): Command {
  const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .option('--base <image>', `an image that has Node.js 20.19 or later on its PATH (default: ${IMAGE.base})`)
    .option('--platform <names>', 'with commas (default: linux/amd64,linux/arm64)', collect)
    .option('--insecure', 'reach registries without TLS, or without checking their certificates');
}

export function imageCommand(): Command {
  const image = new Command('image');
  withImageOptions(image.command('push'))
    .description('put this podtender on a base image, push it, and print its name with the digest')
    .argument('<image>', "such as registry.example.com/podtender; the tag is podtender's version unless given")
    .action(async (name: string, options: ImageOptions) => {
      refuseOnWindows('image push');
      const { pushImage } = await import('../install/image.ts');
      const { repository, digest } = await pushImage(name, { ...options, signal: interruption(), progress: warn });
      print(`${repository}@${digest}`);
    });
  return withExamples(
    image,
    'image push registry.example.com/podtender',
    'image push ghcr.io/acme/podtender:dev --platform linux/arm64',
  );
}
