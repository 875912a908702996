// Jobs that no wait would start, for someone who does not stay to watch them.

import { MAX_REASON_LENGTH } from "../../domain/text.js";
import { type Hold, HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { warn } from "../support/warnings.js";
import { statusText } from "./describe.js";

const IDS_PER_CALL = 1000;
const MAX_WARNINGS = 5;

/** The jobs that have a hold of these kinds, by its message. */
async function heldBy(
  connection: Connection,
  jobIds: readonly string[],
  kinds: readonly HoldKind[],
): Promise<Map<string, string[]>> {
  const client = connection.client(JobService);
  const held = new Map<string, string[]>();
  // A queue's limit comes first among a job's holds, also when the job alone is past it.
  const behindLimits = new Map<string, Hold[]>();
  for (let at = 0; at < jobIds.length; at += IDS_PER_CALL) {
    const some = jobIds.slice(at, at + IDS_PER_CALL);
    const { holds } = await client.explainWaits({ jobIds: some });
    for (const jobId of some) {
      const first = holds[jobId];
      if (!first) continue;
      if (first.kind === HoldKind.QUEUE_LIMIT && !behindLimits.has(first.message))
        behindLimits.set(first.message, (await client.explainJob({ jobId })).explanation?.holds ?? []);
      const hold = (behindLimits.get(first.message) ?? [first]).find(({ kind }) => kinds.includes(kind));
      if (hold && !held.get(hold.message)?.push(jobId)) held.set(hold.message, [jobId]);
    }
  }
  return held;
}

const stuckText = (which: string, reason: string): string =>
  `${which} cannot start on the present nodes: ${reason}`;

/** Says which jobs would wait even with every node empty. */
export async function warnIfStuck(connection: Connection, jobIds: readonly string[]): Promise<void> {
  // The jobs are stored, so a failure to ask is no failure of the command.
  const held = await heldBy(connection, jobIds, [HoldKind.NO_NODE]).catch(() => []);
  warn(
    [...held].slice(0, MAX_WARNINGS).map(([reason, [first, ...others]]) => {
      const more = others.length > 0 ? ` and ${others.length} more` : "";
      return stuckText(jobIds.length === 1 ? "the job" : `job ${first}${more}`, reason);
    }),
  );
}

/** The same for one job. It reads all the job's holds, so it also sees past a dependency or a cordon. */
export async function warnIfJobStuck(connection: Connection, jobId: string): Promise<void> {
  const answer = await connection
    .client(JobService)
    .explainJob({ jobId })
    .catch(() => undefined);
  const hold = answer?.explanation?.holds.find(({ kind }) => kind === HoldKind.NO_NODE);
  if (hold) warn([stuckText("the job", hold.message)]);
  if (answer?.job?.state === JobState.CANCELLED) warn([`the job is already ${statusText(answer.job)}`]);
}

/** For a cell that will get no more nodes, jobs or commands. */
export async function cancelStuck(connection: Connection, jobIds: readonly string[]): Promise<void> {
  const kinds = [HoldKind.NO_NODE, HoldKind.INCOMPLETE_GANG, HoldKind.CORDON];
  for (const [reason, ids] of await heldBy(connection, jobIds, kinds)) {
    await connection.client(JobService).cancelJobs({
      selector: { jobIds: ids },
      reason: `it could never start here: ${reason}`.slice(0, MAX_REASON_LENGTH),
    });
  }
}
