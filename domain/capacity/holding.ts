import type { Demand } from "./filters.js";
import { amountOf, CPU, GPU, MEMORY, type Resources } from "./resources.js";

const MEBIBYTE = 1000n << 20n;

/** The node's memory in proportion to the pod's CPUs or GPUs, whichever is the larger part of the node's. */
function memoryShare(requests: Resources, total: Resources): bigint {
  const memory = amountOf(total, MEMORY);
  let share = 0n;
  for (const name of [CPU, GPU]) {
    const all = amountOf(total, name);
    const part = all > 0n ? (memory * amountOf(requests, name)) / all : 0n;
    if (part > share) share = part;
  }
  return share > memory ? memory : share - (share % MEBIBYTE);
}

/** What the pod holds on a node that offers `total`. It is `requests` itself, where that is all. */
export function holdingOn(total: Resources, { requests, exclusive, sharesMemory }: Demand): Resources {
  if (exclusive)
    return new Map([...total, ...[...requests].filter(([name, millis]) => millis > amountOf(total, name))]);
  const memory = sharesMemory ? memoryShare(requests, total) : 0n;
  return memory > 0n ? new Map(requests).set(MEMORY, memory) : requests;
}
