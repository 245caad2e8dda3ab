// Whether NATS's claim can get a volume.
import { claimSchema, DISK_DRIVER, storageClassSchema, volumeSchema } from '@podtender/contracts';
import { listed } from '@podtender/diagnosis';
import { CLASSES, listAll, pathOf, PVCS, PVS, unless, type Kube } from '@podtender/kube';
import type { Manifest } from './manifests.ts';
import { failed, passed, type Outcome } from './result.ts';

const WITHOUT = 'or do without a volume, and lose past events at each restart: --set nats.persistence.enabled=false';
const DEFAULT = ['storageclass.kubernetes.io/is-default-class', 'storageclass.beta.kubernetes.io/is-default-class'];

async function hasFreeVolume(kube: Kube, className: string): Promise<boolean> {
  const free = await listAll(kube, { path: pathOf(PVS) }, (item) => {
    const { spec, status } = volumeSchema.parse(item);
    return status?.phase === 'Available' && (spec.storageClassName ?? '') === className ? true : undefined;
  });
  return free.length > 0;
}

function remedyAmong(names: string[]): string {
  const choose = names.length > 0 ? `Choose among ${listed(names)} with` : 'Add a StorageClass, and name it with';
  return `${choose} --set nats.persistence.storageClassName=${names[0] ?? 'NAME'}, ${WITHOUT}`;
}

/** Checks the named StorageClass, or the default class. */
async function checkClass(kube: Kube, wanted: string | undefined): Promise<Outcome> {
  const classes = await listAll(kube, { path: pathOf(CLASSES) }, (item) => storageClassSchema.parse(item));
  const chosen = classes.find(({ metadata: { name, annotations = {} } }) =>
    wanted ? name === wanted : DEFAULT.some((key) => annotations[key] === 'true'),
  );
  const remedy = remedyAmong(
    classes.flatMap((each) => (each === chosen || each.provisioner === DISK_DRIVER ? [] : each.metadata.name)),
  );
  const name = chosen?.metadata.name ?? wanted ?? '';
  if (chosen?.provisioner === DISK_DRIVER)
    return failed(`the StorageClass ${name} is podtender's own, which needs NATS to make a disk`, remedy);
  if (chosen && chosen.provisioner !== 'kubernetes.io/no-provisioner')
    return passed(`NATS gets a volume of the StorageClass ${name}`);
  if (await hasFreeVolume(kube, name)) return passed('a free volume is there for NATS');
  const cause = chosen
    ? `the StorageClass ${name} has no free volume`
    : `there is no ${name ? `StorageClass ${name}` : 'default StorageClass'}`;
  return failed(`${cause}, and without a volume NATS stays Pending`, remedy);
}

export async function checkStorage(kube: Kube, objects: Manifest[], namespace: string): Promise<Outcome> {
  const nats = objects.find(({ spec }) => spec?.volumeClaimTemplates?.length);
  const [template] = nats?.spec?.volumeClaimTemplates ?? [];
  if (!nats || !template) return passed('no volume is needed');
  const claimPath = pathOf(PVCS, namespace, `${template.metadata.name}-${nats.metadata.name}-0`);
  const claim = await unless(kube.get(claimPath, claimSchema), 403);
  if (claim?.status?.phase === 'Bound') return passed(`NATS has the volume ${claim.spec.volumeName ?? ''}`);
  const wanted = template.spec.storageClassName;
  if (!claim || !wanted || wanted === claim.spec.storageClassName) return checkClass(kube, wanted);
  const remedy = `It holds no data. Delete it: kubectl delete pvc -n ${namespace} ${claim.metadata.name}`;
  return failed(`NATS has an unbound claim of another class than ${wanted}`, remedy);
}
