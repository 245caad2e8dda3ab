import { build } from './checkout.mjs';

build();
