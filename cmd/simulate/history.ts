import { create } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { isAllowed } from "../../domain/access/permissions.js";
import { timeOf } from "../../domain/entry.js";
import { quoted } from "../../domain/refusal.js";
import type { LoggedJob, Omissions, Workload } from "../../domain/workflows/simulating/workload.js";
import { Role } from "../../gen/muster/v1/access_pb.js";
import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { NodeService, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { Outcome } from "../../gen/muster/v1/spec_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { tailLog } from "../../infra/client/tail.js";
import { warn } from "../support/warnings.js";

interface Unfinished {
  readonly submitted: JobSubmitted;
  readonly submitMs: number;
  startMs?: number;
}

/** Each job with its last run. In a simulation every run succeeds, so a dependency waits only for an end. */
async function jobsSince(
  connection: Connection,
  startTime: Timestamp,
  omissions: Omissions,
): Promise<LoggedJob[]> {
  const kinds = ["jobSubmitted", "runLeased", "jobEnded"];
  const unfinished = new Map<string, Unfinished>();
  const jobs: LoggedJob[] = [];
  for await (const { event } of tailLog(connection, { filter: { startTime, kinds } })) {
    if (event?.area.case !== "jobs") continue;
    const { jobId: id, kind } = event.area.value;
    if (kind.case === "jobSubmitted") unfinished.set(id, { submitted: kind.value, submitMs: timeOf(event) });
    const known = unfinished.get(id);
    if (known && kind.case === "runLeased") known.startMs = timeOf(event);
    if (!known || kind.case !== "jobEnded") continue;
    unfinished.delete(id);
    const { submitted, submitMs, startMs } = known;
    const { queue, jobSet, owner, priority, spec } = submitted;
    if (startMs === undefined || !spec) omissions.add("that never ran");
    else if (spec.reservation !== "") omissions.add("inside a reservation");
    else {
      const after = spec.after.map((dependency) =>
        dependency.outcome === Outcome.START ? dependency : { ...dependency, outcome: Outcome.ANY },
      );
      const job = create(NewJobSchema, {
        queue,
        jobSet,
        priority,
        spec: { ...spec, after, held: false, beginTime: undefined },
      });
      jobs.push({ id, owner, submitMs, startMs, runMs: timeOf(event) - startMs, job });
    }
  }
  if (unfinished.size > 0) omissions.set("that had not ended", unfinished.size);
  // Ids rise with time, so jobs that came together stay in their order.
  return jobs.sort((a, b) => (a.id < b.id ? -1 : 1));
}

async function warnOfUnseen(connection: Connection, queues: readonly Queue[]): Promise<void> {
  const { user, groups, role } = await retrying(connection, () =>
    connection.client(TokenService).getCaller({}),
  );
  const unseen = queues.filter((queue) => !isAllowed({ user, groups, role: "user" }, queue, "watch"));
  if (role === Role.ADMIN || unseen.length === 0) return;
  const names = unseen.map(({ name }) => quoted(name)).join(", ");
  warn([
    `other people's jobs are left out of the queues that you may not watch (${names}), so the simulated waits may be too short`,
  ]);
}

/** The jobs that the caller may see, on the nodes and queues of today. Nothing is drained, unwell or cordoned. */
export async function readHistory(
  connection: Connection,
  since: Timestamp,
  omissions: Omissions,
): Promise<Workload> {
  const client = connection.client(QueueService);
  const { nodes } = await retrying(connection, () => connection.client(NodeService).listNodes({}));
  const { queues } = await retrying(connection, () => client.listQueues({}));
  const { priorityClasses } = await retrying(connection, () => client.listPriorityClasses({}));
  await warnOfUnseen(
    connection,
    queues.flatMap(({ queue }) => queue ?? []),
  );
  return {
    jobs: await jobsSince(connection, since, omissions),
    nodes: nodes.flatMap(({ cluster, spec, state }) =>
      spec && state !== NodeState.LEFT
        ? { cluster, spec: { ...spec, unschedulable: false, unwell: "", leaveTime: undefined } }
        : [],
    ),
    queues: queues.flatMap(({ queue }) => (queue ? { ...queue, cordoned: false } : [])),
    classes: priorityClasses,
  };
}
