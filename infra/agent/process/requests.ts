import { amountOf, MEMORY, parseResources } from "../../../domain/capacity/resources.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";

type Requesting = Pick<Pod, "requests"> | undefined;

/** In thousandths; 0 if the pod asked for none. */
export function requestOf(pod: Requesting, resource: string): bigint {
  const quantity = pod?.requests[resource];
  return quantity ? amountOf(parseResources({ [resource]: quantity }, "requests"), resource) : 0n;
}

export function memoryLimitOf(pod: Requesting): number {
  return Number(requestOf(pod, MEMORY) / 1000n);
}
