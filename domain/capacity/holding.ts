import type { Demand } from "./filters.js";
import { amountOf, CPU, GPU, MEMORY, type Resources } from "./resources.js";
import type { Node } from "./state.js";

const MEBIBYTE = 1000n << 20n;

export type Offer = Pick<Node, "total" | "spec">;

/** With those that are out of service, or a pod's share of the memory would grow as they fail. */
export function gpusBuiltIn({ total, spec }: Offer): bigint {
  return (
    1000n * BigInt(spec.devices.filter(({ resource }) => resource === GPU).length) || amountOf(total, GPU)
  );
}

/** The node's memory in proportion to the pod's CPUs or GPUs, whichever is the larger part of the node's. */
function memoryShare({ requests, sharesByGpus }: Demand, offer: Offer): bigint {
  const memory = amountOf(offer.total, MEMORY);
  let share = 0n;
  for (const name of sharesByGpus ? [CPU, GPU] : [CPU]) {
    const all = name === GPU ? gpusBuiltIn(offer) : amountOf(offer.total, name);
    const part = all > 0n ? (memory * amountOf(requests, name)) / all : 0n;
    if (part > share) share = part;
  }
  return share > memory ? memory : share - (share % MEBIBYTE);
}

/** What the pod holds on such a node. It is `requests` itself, where that is all. */
export function holdingOn(offer: Offer, demand: Demand): Resources {
  const [{ total }, { requests, exclusive, sharesMemory }] = [offer, demand];
  if (exclusive)
    return new Map([...total, ...[...requests].filter(([name, millis]) => millis > amountOf(total, name))]);
  const memory = sharesMemory ? memoryShare(demand, offer) : 0n;
  return memory > 0n ? new Map(requests).set(MEMORY, memory) : requests;
}
