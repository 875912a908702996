import { setImmediate as yieldToCalls } from "node:timers/promises";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Caller } from "../../domain/access/caller.js";
import { eventFor } from "../../domain/access/secrecy.js";
import { kindOf } from "../../domain/entry.js";
import { invalid, quoted } from "../../domain/refusal.js";
import {
  type ListEventsRequest,
  type ListEventsResponseSchema,
  type LogEntry,
  LogEntrySchema,
  type TailRequest,
  type TailResponseSchema,
} from "../../gen/muster/v1/log_service_pb.js";
import { EVENT_KINDS } from "../../projections/queries/event-filter.js";
import {
  type EventFilter,
  PAGE_EVENTS,
  readEventsBack,
  type TaggedEntry,
} from "../../projections/queries/events.js";
import { jobRowAt } from "../../projections/queries/jobs.js";
import { positionAtTime } from "../../projections/queries/moments.js";
import { requireNode } from "../../projections/queries/nodes.js";
import { NOW } from "../../projections/queries/now.js";
import { requireKnownQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { eventFilterOf, type Selected, watchable } from "./selector.js";
import { tail } from "./tail.js";
import { visibleTo } from "./visibility.js";
import { summarize } from "./wording/summarize.js";

const DEFAULT_PAGE_SIZE = 100;

type Asked = Pick<TailRequest, "jobs" | "filter" | "fold" | "brief">;

interface Search {
  readonly filter: EventFilter;
  /** The log's end. */
  readonly end: number;
  /** The positions that the filter's times leave: the first is exclusive, and the second may be `NOW`. */
  readonly after: number;
  readonly until: number;
}

/** Takes `job-submitted` and `job_submitted` too. */
function kindNamed(name: string): string {
  const folded = name.replace(/[-_]/g, "").toLowerCase();
  const kind = EVENT_KINDS.find((each) => each.toLowerCase() === folded);
  if (kind) return kind;
  const near = EVENT_KINDS.filter((each) => each.toLowerCase().includes(folded.slice(0, 5)));
  const advice = near.length > 0 ? `try ${near.join(", ")}` : `choose from ${EVENT_KINDS.join(", ")}`;
  throw invalid("filter.kinds", `${quoted(name)} is not a kind of event: ${advice}`);
}

function nodeNamed(views: Views, text: string): EventFilter["node"] {
  const slash = text.indexOf("/");
  const name = text.slice(slash + 1);
  return { cluster: requireNode(views, text.slice(0, Math.max(slash, 0)), name).cluster, name };
}

async function searchFor(core: Core, caller: Caller, asked: Asked): Promise<Search> {
  const { jobs } = asked;
  const selected =
    jobs && (jobs.jobIds.length > 0 || jobs.jobSet || jobs.queue)
      ? await watchable(core, caller, jobs)
      : undefined;
  return core.query((views) => searchIn(views, selected, asked));
}

function searchIn(views: Views, selected: Selected | undefined, { filter: asked, fold }: Asked): Search {
  requireKnownQueue(views, asked?.queue ?? "");
  const startMs = asked?.startTime && timestampMs(asked.startTime);
  const endMs = asked?.endTime && timestampMs(asked.endTime);
  const filter = {
    ...(selected && eventFilterOf(selected)),
    ...{ queue: asked?.queue, actor: asked?.actor, kinds: asked?.kinds.map(kindNamed), startMs, endMs, fold },
    requestId: asked?.requestId,
    node: asked?.node ? nodeNamed(views, asked.node) : undefined,
  };
  return {
    filter,
    end: views.position(),
    after: startMs === undefined ? 0 : positionAtTime(views, startMs - 1),
    until: endMs === undefined || endMs >= Date.now() ? NOW : positionAtTime(views, endMs),
  };
}

/** Every event leaves the server through here. */
function entryOf(
  views: Views,
  caller: Caller,
  { position, event, job, queue, folded }: TaggedEntry,
  brief: boolean,
): LogEntry {
  const { area, time, actor, requestId } = event;
  const ownId = area.case === "jobs" ? area.value.jobId : undefined;
  return create(LogEntrySchema, {
    position: BigInt(position),
    kind: kindOf(event),
    summary: summarize(event),
    event: brief ? { time, actor, requestId } : eventFor(caller, event),
    jobId: ownId ?? (job === null ? "" : jobRowAt(views, job)?.id),
    queue: queue ?? "",
    folded,
  });
}

export async function* tailEvents(
  core: Core,
  caller: Caller,
  request: TailRequest,
  signal: AbortSignal,
): AsyncGenerator<MessageInitShape<typeof TailResponseSchema>> {
  const search = await searchFor(core, caller, request);
  const { end } = search;
  if (!request.fromEnd && request.afterPosition > end)
    throw invalid("afterPosition", `${request.afterPosition} is past the log's end, ${end}`);
  const after = Math.max(request.fromEnd ? end : Number(request.afterPosition), search.after);
  yield { position: BigInt(after) };
  const until = Math.min(request.follow ? NOW : end, search.until);
  // Asked again for each page, so that a change of a queue's permissions holds for open streams.
  const filter = (): EventFilter => ({ ...search.filter, visibleTo: visibleTo(core.views, caller) });
  for await (const page of tail(core, { filter, after, until: until === NOW ? undefined : until, signal })) {
    if (page.entries.length === 0 && page.position !== until) continue;
    const entries = page.entries.map((entry) => entryOf(core.views, caller, entry, request.brief));
    yield { entries, position: BigInt(page.position) };
  }
}

export async function listEvents(
  core: Core,
  caller: Caller,
  request: ListEventsRequest,
  signal: AbortSignal,
): Promise<MessageInitShape<typeof ListEventsResponseSchema>> {
  const search = await searchFor(core, caller, request);
  const filter = { ...search.filter, visibleTo: visibleTo(core.views, caller) };
  const size = Math.min(request.pageSize || DEFAULT_PAGE_SIZE, PAGE_EVENTS);
  const oldest = search.after + 1;
  let before = Math.min(Number(request.beforePosition) || NOW, search.end + 1, search.until + 1);
  const entries: LogEntry[] = [];
  let full = false;
  while (before > oldest && entries.length < size && !full) {
    const page = readEventsBack(core.views, filter, {
      newest: before - 1,
      oldest,
      size: size - entries.length,
    });
    entries.push(...page.entries.map((entry) => entryOf(core.views, caller, entry, request.brief)));
    before = page.position;
    // A page that stopped at one of its own entries was full.
    full = !request.brief && page.entries.at(-1)?.position === before;
    await yieldToCalls(undefined, { signal });
  }
  return { entries, nextBeforePosition: BigInt(before > oldest ? before : 0) };
}
