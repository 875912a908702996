import type { MessageInitShape } from "@bufbuild/protobuf";
import type { HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../../domain/access/permissions.js";
import { jobFor } from "../../../domain/access/secrecy.js";
import { noSuchQueue } from "../../../domain/jobs/queues.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import {
  Event,
  type EventStreamMessageSchema,
  type JobSetRequest,
} from "../../../gen/armada/event_service_pb.js";
import { listJobs } from "../../../projections/queries/job-list.js";
import { findJobSets, requireJobSet } from "../../../projections/queries/jobs.js";
import { findQueue } from "../../../projections/queries/queues.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { tail } from "../../operations/tail.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { required, serving } from "./common.js";
import { Histories } from "./histories.js";
import { toArmadaEvents } from "./translate/events.js";

type Wanted = Pick<JobSetRequest, "queue" | "id" | "fromMessageId" | "watch" | "errorIfMissing">;
type StreamMessage = MessageInitShape<typeof EventStreamMessageSchema>;

/** One event of the log may be several of Armada's. Padded, so that ids also sort as text. */
function messageId(position: number, index: number): string {
  return `${String(position).padStart(16, "0")}-${index}`;
}

function positionOf(id: string, end: number): number {
  if (id === "") return 0;
  const position = /^\d{16}-\d$/.test(id) ? Number.parseInt(id, 10) : Number.NaN;
  if (position <= end) return position;
  throw invalid("fromMessageId", `${quoted(id)} is not the id of a message from this server`);
}

/** False for a caller who may see only their own jobs of the set. Refuses one who has none. */
function seesAll(views: Views, caller: Caller, { queue, id }: Wanted): boolean {
  const config = findQueue(views, queue);
  if (isAllowed(caller, config, "watch")) return true;
  const [own] = listJobs(views, { queue, jobSet: id, owner: caller.user }, 1);
  requireVerb(caller, config, "watch", own?.owner);
  return false;
}

function checkRequest(views: Views, caller: Caller, wanted: Wanted): void {
  const [queue, name] = [required(wanted.queue, "queue"), required(wanted.id, "id")];
  const isMissing = wanted.errorIfMissing && findJobSets(views, queue, name).length === 0;
  if (isMissing && !findQueue(views, queue)) throw noSuchQueue(queue);
  seesAll(views, caller, wanted);
  if (isMissing) requireJobSet(views, queue, name);
}

/** The set's row. A watch waits for a set that has no job yet. */
async function findSet(
  core: Core,
  { queue, id, watch }: Wanted,
  signal: AbortSignal,
): Promise<number | undefined> {
  for (;;) {
    const position = core.projected.value;
    const [set] = findJobSets(core.views, queue, id);
    if (set || !watch) return set?.jobSet;
    await core.projected.reach(position + 1, signal);
  }
}

async function* jobSetEvents(
  core: Core,
  wanted: Wanted,
  context: HandlerContext,
): AsyncGenerator<StreamMessage> {
  const [caller, { signal }] = [callerOf(context), context];
  const end = await core.query((views) => {
    checkRequest(views, caller, wanted);
    return views.position();
  });
  const after = Math.max(0, positionOf(wanted.fromMessageId, end) - 1);
  const jobSet = await findSet(core, wanted, signal);
  if (jobSet === undefined) return;
  const histories = new Histories(core.views);
  const until = wanted.watch ? undefined : end;
  for await (const { entries } of tail(core, { filter: { jobSet }, after, until, signal })) {
    // Asked again for each page, so that a permission that is taken away ends an open watch.
    const all = entries.length === 0 || seesAll(core.views, caller, wanted);
    for (const { job, position, event } of entries) {
      const history = job === null ? undefined : histories.after(job, position, event);
      if (!history || (!all && history.job.owner !== caller.user)) continue;
      for (const [index, events] of toArmadaEvents(event, {
        ...history,
        job: jobFor(caller, history.job),
      }).entries()) {
        const id = messageId(position, index);
        if (id > wanted.fromMessageId) yield { id, message: { events } };
      }
    }
  }
}

export function eventService(core: Core): Service {
  return service(
    Event,
    { getJobSetEvents: "user", watch: "user", health: "public" },
    {
      getJobSetEvents: (request, context) => jobSetEvents(core, request, context),
      watch: ({ queue, jobSetId, fromId }, context) =>
        jobSetEvents(
          core,
          { queue, id: jobSetId, fromMessageId: fromId, watch: true, errorIfMissing: true },
          context,
        ),
      health: serving,
    },
    { queries: ["getJobSetEvents", "watch"] },
  );
}
