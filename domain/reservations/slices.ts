import type { Capacity, Node } from "../capacity/state.js";
import { hostsPerSlice } from "./accelerators.js";

export interface Slice {
  readonly name: string;
  /** By name, with numbers in order. */
  readonly hosts: readonly Node[];
  /** It has just as many hosts as its type needs. */
  readonly whole: boolean;
}

const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const cache = new WeakMap<Capacity, { roster: number; pools: Map<string, Slice[]> }>();

/** The slices of one type in one cluster are a pool. */
export function poolKey(cluster: string, accelerator: string): string {
  return `${cluster}/${accelerator}`;
}

function findSlices({ nodes }: Capacity, cluster: string, accelerator: string): Slice[] {
  const size = hostsPerSlice(accelerator);
  const hosts = [...nodes.values()]
    .filter((node) => node.cluster === cluster && node.spec.accelerator === accelerator)
    .sort((a, b) => inOrder(a.spec.slice, b.spec.slice) || inOrder(a.name, b.name));
  if (size === 1) return hosts.map((host) => ({ name: host.spec.slice, hosts: [host], whole: true }));
  const byName = new Map<string, Node[]>();
  for (const host of hosts) if (!byName.get(host.spec.slice)?.push(host)) byName.set(host.spec.slice, [host]);
  return [...byName].map(([name, members]) => ({ name, hosts: members, whole: members.length === size }));
}

export function slicesOf(capacity: Capacity, cluster: string, accelerator: string): readonly Slice[] {
  const known = cache.get(capacity);
  const pools = known?.roster === capacity.roster ? known.pools : new Map<string, Slice[]>();
  cache.set(capacity, { roster: capacity.roster, pools });
  const key = poolKey(cluster, accelerator);
  const slices = pools.get(key) ?? findSlices(capacity, cluster, accelerator);
  pools.set(key, slices);
  return slices;
}
