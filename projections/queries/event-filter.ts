import type { DescMessage } from "@bufbuild/protobuf";
import { CapacityEventSchema } from "../../gen/muster/v1/capacity_pb.js";
import { EventSchema, WriterEventSchema } from "../../gen/muster/v1/event_pb.js";
import { QueueEventSchema } from "../../gen/muster/v1/job_events_pb.js";
import { ACTIVE_STATES } from "../job-counts.js";
import type { Visibility } from "./job-list.js";

/** Each part that is given and not empty narrows the rest. */
export interface EventFilter {
  /** Rows of `jobs`. */
  readonly jobs?: readonly number[] | undefined;
  /** A row of `job_sets`. */
  readonly jobSet?: number | undefined;
  /** Only the events of this user's jobs. */
  readonly owner?: string | undefined;
  readonly queue?: string | undefined;
  readonly node?: { readonly cluster: string; readonly name: string } | undefined;
  readonly actor?: string | undefined;
  readonly requestId?: string | undefined;
  readonly kinds?: readonly string[] | undefined;
  readonly startMs?: number | undefined;
  readonly endMs?: number | undefined;
  readonly visibleTo?: Visibility | undefined;
  /** One entry stands for each run of routine events. */
  readonly fold?: boolean | undefined;
}

function kindsIn(area: DescMessage | undefined): string[] {
  return area?.oneofs.find(({ name }) => name === "kind")?.fields.map(({ localName }) => localName) ?? [];
}

export const EVENT_KINDS = EventSchema.fields.flatMap(({ message }) => kindsIn(message));

/** These tell no more than the listings of nodes and queues, which every user may read. */
const OPEN_KINDS = [WriterEventSchema, CapacityEventSchema, QueueEventSchema].flatMap(kindsIn);

const VISIBLE = `(kind IN (${OPEN_KINDS.map((kind) => `'${kind}'`).join()})
  OR queue IN (SELECT value FROM json_each(:visibleQueues))
  OR (SELECT owner FROM jobs WHERE jobs.job = events.job) = :viewer)`;

/** A job's event belongs to the nodes of its latest run, until the job has left that run behind. */
const ON_NODE = `CASE WHEN job IS NULL
  THEN EXISTS (SELECT 1 FROM node_versions WHERE cluster = :cluster AND name = :node AND position = events.position)
  ELSE EXISTS (
    SELECT 1 FROM allocations AS held
    WHERE held.job = events.job AND cluster = :cluster AND node = :node AND from_position <= events.position
    AND NOT EXISTS (
      SELECT 1 FROM events AS later WHERE later.job = held.job AND later.position > held.from_position
      AND later.position < events.position AND later.state != later.was AND later.state NOT IN (${ACTIVE_STATES.join()})
    )
  ) END`;

function sourceOf({ jobs, jobSet }: EventFilter): string | undefined {
  if (jobs) return "INDEXED BY events_by_job WHERE job IN (SELECT value FROM json_each(:jobs))";
  return jobSet === undefined ? undefined : "INDEXED BY events_by_set WHERE job_set = :jobSet";
}

/** What follows `FROM events`. Unless it is `indexed`, every event in a range of positions is looked at. */
export function eventConditions(filter: EventFilter): { sql: string; parameters: object; indexed: boolean } {
  const { jobs, jobSet, owner, queue, node, actor, requestId, kinds, startMs, endMs, visibleTo } = filter;
  const source = sourceOf(filter);
  const parts = [
    source ?? "WHERE true",
    owner && "(SELECT owner FROM jobs WHERE jobs.job = events.job) = :owner",
    queue && "queue = :queue",
    actor && "actor = :actor",
    requestId && "request_id = :requestId",
    kinds?.length && "kind IN (SELECT value FROM json_each(:kinds))",
    startMs !== undefined && "time_ms >= :startMs",
    endMs !== undefined && "time_ms <= :endMs",
    visibleTo && VISIBLE,
    node && ON_NODE,
  ];
  const parameters = {
    ...{ jobSet, owner, queue, actor, requestId, startMs, endMs },
    ...{ jobs: JSON.stringify(jobs), kinds: JSON.stringify(kinds) },
    ...{ cluster: node?.cluster, node: node?.name },
    ...{ viewer: visibleTo?.owner, visibleQueues: JSON.stringify(visibleTo?.queues) },
  };
  return { sql: parts.filter(Boolean).join(" AND "), parameters, indexed: source !== undefined };
}
