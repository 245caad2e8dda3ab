import { tmpdir } from 'node:os';
import { whyNoNode } from '@podtender/sandbox';
import { test as base } from 'vitest';

/** For a test that starts a node of its own. In CI the node is required, so nothing is skipped there. */
export const test = base.skipIf(!process.env.CI && whyNoNode(tmpdir()) !== undefined);
