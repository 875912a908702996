import { Cause } from "../../../gen/muster/v1/run_pb.js";
import type { Stop } from "../executor.js";
import { mebibytesText } from "../supervisor/meters.js";

export interface MemoryUse {
  /** 0 if the pod asked for no memory. */
  readonly requestedBytes: number;
  /** What such a pod is counted as holding. */
  readonly shareBytes: number;
  readonly usedBytes: number;
}

/**
 * Pods that asked for no memory may use all that the others have not asked for. Past that, the one that is
 * furthest above its share is stopped.
 */
export function victimOfShortage<Pod extends MemoryUse>(
  pods: readonly Pod[],
  nodeBytes: number,
): { pod: Pod; stop: Stop } | undefined {
  const spare = pods.reduce((left, { requestedBytes }) => left - requestedBytes, nodeBytes);
  const open = pods.filter(({ requestedBytes }) => requestedBytes === 0);
  if (open.reduce((sum, { usedBytes }) => sum + usedBytes, 0) <= spare) return undefined;
  const excess = ({ usedBytes, shareBytes }: Pod): number => usedBytes - shareBytes;
  const [pod] = open.filter((each) => excess(each) > 0).sort((a, b) => excess(b) - excess(a));
  if (!pod) return undefined;
  const use = `it asked for none, and used ${mebibytesText(pod.usedBytes)} where its share was ${mebibytesText(pod.shareBytes)}`;
  const message = `was stopped when the node ran short of memory: ${use}. Ask for what it needs with --memory`;
  return { pod, stop: { cause: Cause.OUT_OF_MEMORY, message, immediately: true } };
}
