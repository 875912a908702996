import type { History, Logged, Seen } from "./history.js";

type Check = (history: History, log: readonly Logged[]) => Iterable<string>;

function groupBy<Item>(
  items: readonly Item[],
  keysOf: (item: Item) => readonly string[],
): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items)
    for (const key of keysOf(item)) groups.set(key, [...(groups.get(key) ?? []), item]);
  return groups;
}

function firstDifference(seen: readonly Seen[], log: readonly Seen[]): string | undefined {
  const index = log.findIndex(
    (due, at) => seen[at]?.position !== due.position || seen[at].digest !== due.digest,
  );
  return index < 0
    ? undefined
    : `position ${seen[index]?.position} where the log has another event, at ${log[index].position}`;
}

const durability: Check = function* ({ writes }, log) {
  const byMark = groupBy(log, ({ marks }) => marks);
  for (const { door, mark, once, jobId } of writes) {
    const events = byMark.get(mark) ?? [];
    const creations = events.filter(({ kind }) => /(Submitted|Created)$/.test(kind));
    if (events.length === 0) yield `lost write: ${door} acknowledged ${mark}, which is not in the log`;
    else if (jobId && !creations.some((event) => event.jobId === jobId))
      yield `lost write: ${door} acknowledged job ${jobId}, which is not in the log`;
    if (once && creations.length > 1) yield `given twice: ${door} stored ${mark} ${creations.length} times`;
  }
  for (const { jobId, missesPayload } of log)
    if (missesPayload) yield `lost write: the payload of job ${jobId} was not in the store`;
};

const freshness: Check = function* ({ reads }) {
  for (const { door, what, fresh } of reads) if (!fresh) yield `stale read: ${door} did not show ${what}`;
};

const grants: Check = function* ({ grants, counters }) {
  for (const [kind, values] of Object.entries(grants)) {
    for (const [value, copies] of groupBy(values, (each) => [String(each)]))
      if (copies.length > 1) yield `given twice: ${kind} ${value}`;
    const span = Math.max(...values.map(Number)) - Math.min(...values.map(Number)) + 1;
    if (counters.has(kind) && span > values.length) yield `lost write: a ${kind} was given to nobody`;
  }
};

const leases: Check = function* ({ writes, executions }, log) {
  const leased = new Set<string>();
  for (const { kind, jobId, position } of log) {
    if (kind === "runLeased" && leased.has(jobId))
      yield `given twice: a lease on job ${jobId}, at ${position}`;
    if (kind === "runLeased") leased.add(jobId);
    if (kind === "runEnded") leased.delete(jobId);
  }
  const leasesOf = groupBy(log, ({ kind, jobId }) => (kind === "runLeased" ? [jobId] : []));
  const jobIds = new Map(writes.map(({ mark, jobId }) => [mark, jobId ?? ""]));
  for (const [mark, runs] of groupBy(executions, (each) => [each])) {
    const count = leasesOf.get(jobIds.get(mark) ?? "")?.length ?? 0;
    if (runs.length > count) yield `given twice: ${mark} ran ${runs.length} times on ${count} leases`;
  }
};

const watches: Check = function* ({ watches, armadaWatch, writes }, log) {
  for (const seen of watches) {
    const difference = firstDifference(seen, log);
    if (difference) yield `broken watch: it gave ${difference}`;
  }
  const armadas = new Set(writes.flatMap(({ door, mark }) => (door === "armada" ? [mark] : [])));
  const due = log.filter(
    ({ kind, marks }) => kind === "jobSubmitted" && marks.some((mark) => armadas.has(mark)),
  );
  if (armadaWatch.join() !== due.map(({ jobId }) => jobId).join())
    yield `broken watch: Armada's gave ${armadaWatch.length} submissions, which are not the log's ${due.length}`;
};

const HOUR_MS = 3_600_000;

const times: Check = function* ({ startMs }, log) {
  const wrong = log.find(
    ({ timeMs }, at) => timeMs < (log[at - 1]?.timeMs ?? startMs - HOUR_MS) || timeMs > Date.now() + HOUR_MS,
  );
  if (wrong) yield `wrong time: ${new Date(wrong.timeMs).toISOString()}, at ${wrong.position}`;
};

/** Every promise that the history breaks, given the log as each server shows it at the end. */
export function violationsOf(history: History, logs: readonly (readonly Logged[])[]): string[] {
  const [log = [], ...others] = logs;
  return [
    ...history.surprises.map((surprise) => `surprise: ${surprise}`),
    ...others
      .flatMap((other) => firstDifference(other, log) ?? [])
      .map((where) => `servers differ: one has ${where}`),
    ...[durability, freshness, grants, leases, watches, times].flatMap((check) => [...check(history, log)]),
  ];
}
