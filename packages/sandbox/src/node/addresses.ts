// These exist only in the node's own network namespace, so any number of sandboxes can use them at once.
export const NODE_NAME = 'sandbox';
export const NODE_ADDRESS = '10.88.0.1';
export const POD_RANGE = '10.88.0.0/24';
export const SERVICE_RANGE = '10.96.0.0/24';
export const SERVICE_ADDRESS = '10.96.0.1';
