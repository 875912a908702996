import { create } from "@bufbuild/protobuf";
import type { V1Pod } from "@kubernetes/client-node";
import { type PodStart, PodStartSchema } from "../../../gen/muster/v1/run_pb.js";
import { inGang } from "../gang.js";
import { type Origin, placeOf, podManifest, RENDEZVOUS_PORT } from "./manifest.js";
import type { RunRecord } from "./record.js";
import { hasEnded, hasStarted } from "./status.js";

/** What to tell the server once the pod has started. A gang's rank 0 needs its address too. */
export function startOf(
  { assignment, exposed }: RunRecord,
  pod: V1Pod,
  origin: Origin,
): PodStart | undefined {
  const leads = inGang(assignment) && assignment.rank === 0;
  const host = pod.status?.podIP;
  if (!hasStarted(pod) || (leads && !host && !hasEnded(pod))) return undefined;
  const { namespace, name } = placeOf(assignment);
  const { notes } = podManifest(assignment, origin);
  return create(PodStartSchema, {
    notes: [`it runs as the pod ${namespace}/${name}`, ...notes, ...new Set(exposed?.notes)],
    addresses: exposed?.addresses,
    rendezvous: leads ? { host, port: RENDEZVOUS_PORT } : undefined,
  });
}
