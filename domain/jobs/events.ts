import type { MessageInitShape } from "@bufbuild/protobuf";
import type { JobEventSchema, QueueEventSchema } from "../../gen/muster/v1/job_events_pb.js";
import type { Draft } from "../decision.js";

export function jobEvent(
  jobId: string,
  kind: MessageInitShape<typeof JobEventSchema>["kind"],
  retryKey = "",
): Draft {
  return { retryKey, area: { case: "jobs", value: { jobId, kind } } } as Draft;
}

export function queueEvent(kind: MessageInitShape<typeof QueueEventSchema>["kind"]): Draft {
  return { area: { case: "queues", value: { kind } } } as Draft;
}
