import type { MessageInitShape } from "@bufbuild/protobuf";
import type { StartOrder } from "../../../domain/workflows/orders.js";
import type { AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import type { NumberedSubmission } from "../../../projections/queries/jobs.js";
import { type SlurmParts, slurmParts } from "./slurm.js";

function variables(
  { ref, rank, worldSize, attempt, node }: StartOrder,
  { queue, jobSet, spec, number }: NumberedSubmission,
  slurm: SlurmParts | undefined,
): Record<string, unknown> {
  const gang = spec?.gang && { ARMADA_GANG_ID: spec.gang.id, ARMADA_GANG_CARDINALITY: spec.gang.size };
  return {
    MUSTER_JOB_ID: ref.jobId,
    MUSTER_JOB_NUMBER: number,
    MUSTER_QUEUE: queue,
    MUSTER_JOB_SET: jobSet,
    MUSTER_NODE: node,
    MUSTER_ATTEMPT: attempt,
    MUSTER_RANK: rank,
    MUSTER_WORLD_SIZE: worldSize,
    ...(spec?.array && { MUSTER_INDEX: spec.array.index }),
    ...(spec?.origin?.door === "armada" && {
      ARMADA_JOB_ID: ref.jobId,
      ARMADA_QUEUE: queue,
      ARMADA_JOB_SET_ID: jobSet,
      ...gang,
    }),
    ...slurm?.variables,
  };
}

export function assignmentFor(
  order: StartOrder,
  submitted: NumberedSubmission,
): MessageInitShape<typeof AssignmentSchema> {
  const { ref, node, attempt, rank, worldSize, rendezvous, place, byAdmin } = order;
  const { queue, jobSet, owner, spec, attached } = submitted;
  const pod = spec?.pods[ref.pod];
  const parts = slurmParts(order, submitted);
  return {
    ref,
    node,
    holds: order.holds,
    devices: order.devices && [...order.devices],
    attempt,
    rank,
    worldSize,
    rendezvous,
    place,
    byAdmin,
    attached,
    queue,
    jobSet,
    owner,
    pod: pod && {
      ...pod,
      deadlineSeconds: order.deadlineSeconds ?? pod.deadlineSeconds,
      outputPath: parts?.outputPath || pod.outputPath,
    },
    coordinator: spec?.jax ? ref.runId : "",
    spec: spec && Object.assign({}, spec, { pods: [], origin: undefined, slurm: parts?.slurm }),
    env: Object.entries(variables(order, submitted, parts)).map(([name, value]) => ({
      name,
      value: String(value),
    })),
  };
}
