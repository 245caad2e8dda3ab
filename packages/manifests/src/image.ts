// The Dockerfile's instructions, parsed for code that builds the same image without Docker.
import * as z from 'zod';
import dockerfile from '../../../deploy/Dockerfile?raw';

function instruction(name: string): string {
  const argument = new RegExp(`^${name} (.+)$`, 'm').exec(dockerfile)?.[1];
  if (argument === undefined) throw new Error(`the Dockerfile has no ${name}`);
  return argument.trim();
}

export const IMAGE: { base: string; folder: string; user: string; entrypoint: string[] } = {
  base: instruction('FROM'),
  folder: instruction('COPY').replace(/^\. /, ''),
  user: instruction('USER'),
  entrypoint: z.array(z.string()).parse(JSON.parse(instruction('ENTRYPOINT'))),
};
