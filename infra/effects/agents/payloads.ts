import { create, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { payloadsOf, withEnvironment } from "../../../domain/jobs/payloads.js";
import { AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import type { JobSubmitted } from "../../../gen/muster/v1/job_events_pb.js";
import { EnvironmentSchema, PayloadKind } from "../../../gen/muster/v1/spec_pb.js";
import type { Payloads } from "../../log/payloads/payloads.js";

type AssignmentInit = MessageInitShape<typeof AssignmentSchema>;

/** By key: the payloads that go in assignments. An agent fetches a directory itself. */
export type Enclosures = ReadonlyMap<string, Uint8Array | undefined>;

export async function enclosuresOf(
  store: Payloads,
  submissions: Iterable<JobSubmitted>,
): Promise<Enclosures> {
  const read = new Map<string, Uint8Array | undefined>();
  for (const { key, kind } of [...submissions].flatMap(payloadsOf))
    if (kind !== PayloadKind.DIRECTORY && !read.has(key)) read.set(key, await store.readSmall(key));
  return read;
}

/** Throws if one of the job's payloads is gone or cannot be read. */
export function enclose(
  bare: AssignmentInit,
  submitted: JobSubmitted,
  enclosures: Enclosures,
): AssignmentInit {
  if (!submitted.spec?.payloads.length) return bare;
  const assignment = create(AssignmentSchema, bare);
  for (const { key, kind, noun } of payloadsOf(submitted)) {
    if (kind === PayloadKind.DIRECTORY) continue;
    const bytes = enclosures.get(key);
    if (!bytes) throw new Error(`its ${noun} is no longer in the payload store`);
    if (kind === PayloadKind.SCRIPT) assignment.script = bytes;
    else if (assignment.pod) {
      const { pod, rest } = withEnvironment(assignment.pod, fromBinary(EnvironmentSchema, bytes).variables);
      Object.assign(assignment, { pod, env: [...rest, ...assignment.env] });
    }
  }
  return assignment;
}
