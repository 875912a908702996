import { add, parseResources, type Resources, type Tally } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import type { NodeName } from "../../gen/muster/v1/capacity_pb.js";
import { ACTIVE_STATES } from "../job-counts.js";
import { COVERS, levelsWithin } from "../spans.js";
import type { Views } from "../views.js";
import { NOW } from "./now.js";

/** What one pod of one run held. */
export interface Allocation {
  readonly job: number;
  readonly pod: number;
  readonly id: string;
  readonly queue: string;
  readonly owner: string;
  readonly cluster: string;
  readonly node: string;
  /** For `requestsReader`. */
  readonly requests: string;
  readonly fromPosition: number;
  readonly fromMs: number;
  /** These two are null if it is still held. */
  readonly toPosition?: number | null;
  readonly toMs: number | null;
  /** 1 if it is inside a reservation. */
  readonly reserved: number;
  /** Means over its run, once it has ended and if they were measured. */
  readonly cpusUsed?: number | null;
  readonly gpuLoad?: number | null;
}

const PAGE_POSITIONS = 10_000;
const PAGE_JOBS = 1_000;

const COLUMNS = `SELECT job, pod, id, queue, owner, cluster, node, requests, reserved, cpus_used AS cpusUsed, gpu_load AS gpuLoad,
  held.from_position AS fromPosition, from_ms AS fromMs, held.to_position AS toPosition, to_ms AS toMs`;
const OPEN_THEN =
  "held.from_position <= :at AND coalesce(held.to_position > :at, true) AND :node IN (node, '')";

/** Those that were open at the position, oldest job first. With a `node`, only on nodes of that name. */
export function allocationsAt(views: Views, at = NOW, node = ""): Allocation[] {
  const levels = at === NOW ? [] : levelsWithin(views.position());
  const rows = ACTIVE_STATES.flatMap((state) => [
    ...views.all<Allocation>(
      `${COLUMNS} FROM jobs CROSS JOIN allocations AS held USING (job)
       WHERE state = :state AND since <= :at AND ${OPEN_THEN}`,
      { state, at, node },
    ),
    ...levels.flatMap((level) =>
      views.all<Allocation>(
        `${COLUMNS} FROM spans CROSS JOIN jobs USING (job) CROSS JOIN allocations AS held USING (job)
         WHERE ${COVERS} AND ${OPEN_THEN}`,
        { ...level, state, at, node },
      ),
    ),
  ]);
  return rows.sort((a, b) => a.job - b.job || a.pod - b.pod);
}

/** As `allocationsAt`, a few jobs at a time. */
export function allocationPagesAt(views: Views, at: number): Generator<Allocation[]> {
  const jobs = views.snapshot(() =>
    ACTIVE_STATES.flatMap((state) => [
      views.all<{ job: number }>("SELECT job FROM jobs WHERE state = ? AND since <= ?", state, at),
      ...(at === NOW ? [] : levelsWithin(views.position())).map((level) =>
        views.all<{ job: number }>(`SELECT job FROM spans WHERE ${COVERS}`, { ...level, state, at }),
      ),
    ]),
  );
  const sorted = jobs
    .flat()
    .map(({ job }) => job)
    .sort((a, b) => a - b);
  return allocationsOf(views, sorted, at, at);
}

/** Those that were open at any position from `start` to `end`, a few at a time. A run is never split. */
export function* allocationsDuring(views: Views, start: number, end: number): Generator<Allocation[]> {
  yield* allocationPagesAt(views, start);
  for (let after = start; after < end; after += PAGE_POSITIONS) {
    yield views.all<Allocation>(
      `${COLUMNS} FROM allocations AS held INDEXED BY allocations_by_start CROSS JOIN jobs USING (job)
       WHERE from_position > ? AND from_position <= ?`,
      after,
      Math.min(after + PAGE_POSITIONS, end),
    );
  }
}

/** As `allocationsDuring`, for some rows of `jobs`. */
export function* allocationsOf(
  views: Views,
  jobs: readonly number[],
  start: number,
  end: number,
): Generator<Allocation[]> {
  for (let index = 0; index < jobs.length; index += PAGE_JOBS) {
    yield views.all<Allocation>(
      `${COLUMNS} FROM jobs CROSS JOIN allocations AS held USING (job) WHERE job IN (SELECT value FROM json_each(:jobs))
       AND from_position <= :end AND coalesce(to_position > :start, true)`,
      { jobs: JSON.stringify(jobs.slice(index, index + PAGE_JOBS)), start, end },
    );
  }
}

/** Those on the node that began before position `before` and had ended by `at`, latest first. A run is never split. */
export function endedAllocationsOn(
  views: Views,
  { cluster, name }: NodeName,
  page: { readonly before: number; readonly at: number; readonly least: number },
): Allocation[] {
  const table = "allocations AS held INDEXED BY allocations_by_node";
  const ended = "node = :name AND cluster = :cluster AND from_position < :before AND to_position <= :at";
  return views.all(
    `${COLUMNS} FROM ${table} CROSS JOIN jobs USING (job) WHERE ${ended} AND from_position >= coalesce((
       SELECT from_position FROM ${table} WHERE ${ended} ORDER BY from_position DESC LIMIT 1 OFFSET :least - 1
     ), 0) ORDER BY from_position DESC`,
    { cluster, name, ...page },
  );
}

/** Most pods ask for one of a few sets of amounts, and each is parsed once. */
export function requestsReader(): (requests: string) => Resources {
  const known = new Map<string, Resources>();
  return (requests) => {
    const resources = known.get(requests) ?? parseResources(JSON.parse(requests), "requests");
    known.set(requests, resources);
    return resources;
  };
}

export interface Holding {
  readonly resources: Tally;
  readonly jobIds: Set<string>;
}

/** By the node's key. */
export function addHoldings(holdings: Map<string, Holding>, allocations: readonly Allocation[]): void {
  const read = requestsReader();
  for (const allocation of allocations) {
    const key = nodeKey({ cluster: allocation.cluster, name: allocation.node });
    const holding = holdings.get(key) ?? { resources: new Map(), jobIds: new Set() };
    add(holding.resources, read(allocation.requests));
    holding.jobIds.add(allocation.id);
    holdings.set(key, holding);
  }
}
