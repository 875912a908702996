import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Caller } from "../../domain/access/caller.js";
import { invalid } from "../../domain/refusal.js";
import type {
  CountJobsRequest,
  CountJobsResponseSchema,
  Job,
  ListJobsRequest,
} from "../../gen/muster/v1/job_service_pb.js";
import { countJobs, listJobs, memberNamed, searchStart } from "../../projections/queries/job-list.js";
import { readJob } from "../../projections/queries/jobs.js";
import { positionAtTime, positionOf } from "../../projections/queries/moments.js";
import { requireKnownQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { paced, pacedMap } from "../support/pacing.js";
import { untilArrived } from "./admit.js";
import { DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, positionBefore } from "./paging.js";
import { visibleTo } from "./visibility.js";

/** A search by name looks at so many jobs for each page, and a count at so many for each message. */
const LOOKED_AT = { member: 1_000, search: 50_000, count: 10_000 };

const ownerOf = ({ user }: Caller, { owner, allOwners }: ListJobsRequest): string =>
  owner || (allOwners ? "" : user);

function filterOf(views: Views, caller: Caller, request: ListJobsRequest) {
  const { queue, jobSet, states, name } = request;
  requireKnownQueue(views, queue);
  return {
    ...{ queue, jobSet, states, name },
    owner: ownerOf(caller, request),
    at: positionOf(views, request.at),
    endedAfter: request.endedAfter && positionAtTime(views, timestampMs(request.endedAfter)),
    visibleTo: visibleTo(views, caller),
  };
}

export async function listPage(
  core: Core,
  caller: Caller,
  request: ListJobsRequest,
): Promise<{ jobs: Job[]; nextPageToken: string }> {
  const size = Math.min(request.pageSize || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
  if (request.jobSet && !request.at)
    await untilArrived(core, { ...request, owner: ownerOf(caller, request) });
  const { rows, from, at, search } = await core.query((views) => {
    const filter = filterOf(views, caller, request);
    const before = Math.min(positionBefore(request.pageToken), filter.at + 1);
    const from = request.name ? searchStart(views, before, LOOKED_AT.search) : 0;
    const at = Math.min(filter.at, views.position());
    const search = memberNamed(request.name) && { filter: { ...filter, at }, before };
    const rows = search ? [] : listJobs(views, { ...filter, from }, size + 1, before);
    return { rows, from, at, search };
  });
  // A search for a member is slow for each job, so it goes in slices.
  while (search && search.before > from && rows.length <= size) {
    const { filter, before } = search;
    search.before = Math.max(from, searchStart(core.views, before, LOOKED_AT.member));
    rows.push(
      ...(await paced(() => listJobs(core.views, { ...filter, from: search.before }, size + 1, before))),
    );
  }
  const jobs = await pacedMap(rows.slice(0, size), (row) =>
    Object.assign(readJob(core.views, row, at), { spec: undefined }),
  );
  return { jobs, nextPageToken: String(rows.length > size ? rows[size - 1]?.job : from || "") };
}

export async function* count(
  { query }: Core,
  caller: Caller,
  { filter: request, withIds }: CountJobsRequest,
  signal: AbortSignal,
): AsyncGenerator<MessageInitShape<typeof CountJobsResponseSchema>> {
  if (!request) throw invalid("filter", "is required");
  const filter = await query((views) => filterOf(views, caller, request));
  for (let before = filter.at + 1; before > 0; signal.throwIfAborted()) {
    const groups = await query((views) => {
      const from = searchStart(views, before, LOOKED_AT[memberNamed(request.name) ? "member" : "count"]);
      const counted = countJobs(views, { ...filter, from }, before, withIds);
      before = from;
      return counted;
    });
    if (groups.length > 0) yield { groups };
  }
}
