/**
 * Each command's summary, in the order of the help. Kept apart from the commands so that `--help` loads none of them.
 */
export const SUMMARIES = {
  explain: 'say what holds an object and what to do next, or list all that is stuck; it only reads',
  wait: 'wait until workloads are rolled out or complete; exit 4 with the cause as soon as one cannot be',
  status: "show each service, each feed's freshness and the work waiting; exit 1 when something is unhealthy",
  get: 'show a watched resource, from the bus',
  events: 'show what the services did or noticed, oldest first',
  apps: 'show applications, oldest first, or one with its pods',
  'runtime-class':
    'show RuntimeClasses, the nodes that support them and the pods in trouble; exit 1 for an unknown class',
  migrations: 'list Migrators, and steer their migrations, with your own RBAC permissions',
  disks: 'list the page-blob disks, with their claims and leases',
  install: 'check the cluster, push the image, install or upgrade the Helm release, and wait until it works',
  check: 'say whether podtender works on this cluster, with a remedy for each failure; exit 1 if any fails',
  image: "make podtender's image, with no Docker",
  cleanup: 'list what a removed podtender has left in the way, and on request release it; deletes no data',
  run: 'run services against a cluster and NATS; `run --help` lists their settings',
  sandbox: 'a throwaway cluster of real servers on this machine',
  nats: "help with setting up NATS's users",
  example: 'print an example manifest, to pipe into `kubectl apply -f -`',
  'sidecar-rules': 'check a file of sidecar rules, and show them with the built-in ones; it needs no cluster',
  completion: "print a shell's completion script",
};
