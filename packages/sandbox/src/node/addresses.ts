// These exist only in the nodes' own network namespaces, so any number of sandboxes can use them at once.
export const NODE_ADDRESS = '10.88.0.1';
export const POD_RANGE = '10.88.0.0/23';
export const SERVICE_RANGE = '10.96.0.0/24';
export const SERVICE_ADDRESS = '10.96.0.1';

export interface NodeSpec {
  name: string;
  /** Under the sandbox's `data`. */
  folder: string;
  /** Appended to the names of the node's processes and logs. */
  suffix: string;
  address: string;
  podRange: string;
}

/** This node's network namespace also runs the control plane and DNS. */
export const FIRST_NODE: NodeSpec = {
  name: 'sandbox',
  folder: 'node',
  suffix: '',
  address: NODE_ADDRESS,
  podRange: '10.88.0.0/24',
};

export const SECOND_NODE: NodeSpec = {
  name: 'sandbox-2',
  folder: 'node-2',
  suffix: '-2',
  address: '10.88.1.1',
  podRange: '10.88.1.0/24',
};
