import { amountOf, formatAmount, MEMORY, parseResources } from "../../../domain/capacity/resources.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";

/** Watches one pod's memory. */
export interface Meter {
  readonly peakBytes: number;
  /** Says what happened, once the pod has run out of memory. */
  check(nowMs: number): string | undefined;
  /** Processes that it knows to be the pod's. */
  pids(): number[];
  /** Call when the pod has no process left. */
  close(): void;
}

/** In thousandths; 0 if the pod asked for none. */
export function requestOf(pod: Pod | undefined, resource: string): bigint {
  return amountOf(parseResources(pod?.requests ?? {}, "requests"), resource);
}

export function memoryLimitOf(pod: Pod | undefined): number {
  return Number(requestOf(pod, MEMORY) / 1000n);
}

export function describeUse(limitBytes: number, peakBytes: number): string {
  const asked = limitBytes > 0 ? formatAmount(MEMORY, 1000n * BigInt(limitBytes)) : "no set amount";
  const peak = peakBytes > 0 ? `, and its peak was ${Math.ceil(peakBytes / 2 ** 20)}Mi` : "";
  return `it asked for ${asked}${peak}`;
}
