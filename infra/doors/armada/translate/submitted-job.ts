import { create, fromBinary } from "@bufbuild/protobuf";
import {
  type Job as ArmadaJob,
  JobSchema as ArmadaJobSchema,
  IngressType,
  JobSubmitRequestItemSchema,
} from "../../../../gen/armada/job_pb.js";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { DOOR } from "../../../formats/armada/job.js";
import { toPodSpec } from "../../../formats/kubernetes/pod-spec.js";

export function namespaceOf({ spec }: Job): string {
  return spec?.namespace || "default";
}

/** The job as Armada's clients see it, whichever door it came through. */
export function toArmadaJob(job: Job): ArmadaJob {
  const { id, clientId, jobSet, queue, owner, priority, submitTime, spec } = job;
  const request = spec?.origin?.door === DOOR ? spec.origin.request : new Uint8Array();
  const { requiredNodeLabels, ingress, services, scheduler, podSpec } = fromBinary(
    JobSubmitRequestItemSchema,
    request,
  );
  const podSpecs = spec?.pods.map(toPodSpec) ?? [];
  return create(ArmadaJobSchema, {
    id,
    clientId,
    jobSetId: jobSet,
    queue,
    namespace: namespaceOf(job),
    labels: spec?.labels,
    annotations: spec?.annotations,
    requiredNodeLabels,
    owner,
    priority,
    // Today's clients read only the singular, and those of 2021 look where they put it.
    podSpec: podSpecs.length === 1 ? podSpecs[0] : undefined,
    podSpecs: podSpec ? [] : podSpecs,
    created: submitTime,
    // NodePort was 0 to the clients that use that name.
    ingress: ingress.map((each) => (each.type === IngressType.NodePortOf2021 ? { ...each, type: 0 } : each)),
    services,
    scheduler,
  });
}
