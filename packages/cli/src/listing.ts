import { splitResource, type Checkpoint, type KubeObject } from '@podtender/contracts';
import { columnsFor } from './columns.ts';
import { harmless, isDataFormat, print, printData, Table } from './output.ts';

export type WatchEventType = 'ADDED' | 'MODIFIED' | 'DELETED';

export interface ListingOptions {
  output?: string;
  watch?: boolean;
  showLabels?: boolean;
  showNamespace: boolean;
}

export type Listing = (objects: KubeObject[], type?: WatchEventType) => void;

/** Prints objects as table rows or names, or as the events of a watch. */
export function listingFor(feed: Checkpoint, { output, watch, showLabels, showNamespace }: ListingOptions): Listing {
  if (isDataFormat(output)) {
    return (objects, type = 'ADDED') =>
      objects.forEach((object) => printData(output, { type, object }, { stream: true }));
  }
  if (output === 'name') {
    const kind = [feed.names?.singular ?? feed.resource, splitResource(feed.resource).group].filter(Boolean).join('.');
    return (objects) => objects.forEach(({ metadata }) => print(harmless(`${kind}/${metadata.name}`)));
  }
  const columns = columnsFor(feed.resource, output === 'wide');
  const row = (event: string, namespace: string, middle: string[], labels: string): string[] => [
    ...(watch ? [event.padEnd('MODIFIED'.length)] : []),
    ...(showNamespace ? [namespace] : []),
    ...middle,
    ...(showLabels ? [labels] : []),
  ];
  const table = new Table(row('EVENT', 'NAMESPACE', ['NAME', ...columns.headings], 'LABELS'));
  return (objects, type = 'ADDED') => {
    const rows = objects.map((object) => {
      const { namespace = '', name, labels = {} } = object.metadata;
      const pairs = Object.entries(labels).map((pair) => pair.join('='));
      return row(type, namespace, [name, ...columns.cells(object)], pairs.join() || '<none>');
    });
    table.print(rows);
  };
}
