import { plural } from "../../../domain/text.js";
import type { StagingEvent } from "../../../gen/muster/v1/staging_pb.js";

export function summarizeStaging({ submissionId: id, kind }: StagingEvent): string {
  if (kind.case === "submissionAccepted")
    return `the large request ${id} was accepted, with ${plural(kind.value.jobCount, "job")}`;
  return kind.case === "jobsStaged"
    ? `part of the large request ${id} was staged`
    : `the large request ${id} was dropped`;
}
