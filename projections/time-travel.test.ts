import fc from "fast-check";
import { expect, test } from "vitest";
import { formatResources } from "../domain/capacity/resources.js";
import { admitAtOnce } from "../domain/jobs/admission.js";
import { vetRetry } from "../domain/jobs/retry.js";
import { cancel, preempt, reprioritize } from "../domain/jobs/steer.js";
import { toEnd } from "../domain/steps.js";
import { reportNodes } from "../domain/workflows/agent-reports.js";
import { setDraining } from "../domain/workflows/drain.js";
import { ADMIN } from "../domain/workflows/testing/world.js";
import { JobState } from "../gen/muster/v1/run_pb.js";
import { listJobs } from "./queries/job-list.js";
import { readJob, readSubmission } from "./queries/jobs.js";
import { positionAtTime } from "./queries/moments.js";
import { nodeRows, withAllocations } from "./queries/nodes.js";
import { NOW } from "./queries/now.js";
import { listQueueStatuses } from "./queries/shares.js";
import { History } from "./testing/history.js";

const { QUEUED, LEASED, RUNNING, STOPPING, SUCCEEDED, FAILED, CANCELLED } = JobState;
const pick = (items, n) => [...items][n % Math.max([...items].length, 1)];
const live = (world, n) => pick(world.state.jobs.byId.keys(), n);
const placed = (world, n) => pick(world.placed(), n);
const onJob = (choose, act) => (history, n) => {
  const id = choose(history.world, n);
  if (id) act(history.world, id, n);
};
const submit = ({ world }, n) =>
  world.submitAll(
    Array(1 + (n % 3)).fill({
      queue: pick(["default", "b"], n >> 2),
      jobSet: pick(["s", "t"], n >> 3),
      ranks: 1 + ((n >> 4) % 2),
      spec: { retries: (n >> 5) % 2 },
    }),
    { ...ADMIN, user: pick(["ann", "bob"], n >> 6) },
  );

const COMMANDS = [
  submit,
  submit,
  onJob(placed, (world, id) => world.report(id, 0, { start: {} })),
  onJob(placed, (world, id) => world.finish(id)),
  onJob(placed, (world, id) => world.finish(id)),
  onJob(placed, (world, id) => world.fail(id)),
  onJob(placed, (world, id) => world.steer({ jobIds: [id] }, preempt(""))),
  onJob(live, (world, id) => world.steer({ jobIds: [id] }, cancel("no"))),
  onJob(live, (world, id, n) => world.steer({ jobIds: [id] }, reprioritize(n))),
  ({ world }, n) => world.addNode(`n${n % 3}`, 2 + (n % 4)),
  ({ world }, n) => world.putQueue("b", { priorityFactor: 1 + (n % 4), cordoned: n % 5 === 0 }),
  ({ world }, n) => {
    const drain = { node: { cluster: "local", name: "n0" }, draining: n % 2 === 0, reason: "", evict: true };
    world.run((state) => setDraining(state, ADMIN, drain));
  },
  ({ world }) =>
    world.run((state) => reportNodes(state, { cluster: "local", agentId: "n1", incarnation: "1" }, [])),
  ({ world, views }, n) => {
    const row = pick(listJobs(views, { states: [FAILED, CANCELLED] }), n);
    const again = row && {
      ...row,
      submitted: readSubmission(views, row),
      priority: 0,
      attempts: readJob(views, row).runs.length,
    };
    if (again)
      world.run(({ jobs }, context) => admitAtOnce(jobs, vetRetry(jobs, context, [again]), () => []));
  },
];

const FILTERS = [
  ...[QUEUED, LEASED, RUNNING, STOPPING, SUCCEEDED, FAILED, CANCELLED].map((state) => ({ states: [state] })),
  { queue: "b" },
  { owner: "ann" },
  { owner: "ann", states: [SUCCEEDED, QUEUED] },
  { queue: "b", states: [QUEUED, LEASED, RUNNING] },
  { jobSet: "s", states: [QUEUED, FAILED] },
  { visibleTo: { owner: "bob", queues: ["b"] }, states: [QUEUED, SUCCEEDED] },
  { visibleTo: { owner: "ann", queues: ["b"] }, queue: "default" },
];

function matches(row, { states, visibleTo, ...fields }) {
  const visible = !visibleTo || row.owner === visibleTo.owner || visibleTo.queues.includes(row.queue);
  const equal = Object.entries(fields).every(([name, value]) => row[name] === value);
  return visible && equal && (states?.includes(row.state) ?? true);
}

function paged(views, filter) {
  const rows = [];
  for (
    let page = listJobs(views, filter, 4);
    page.length > 0;
    page = listJobs(views, filter, 4, page.at(-1).job)
  )
    rows.push(...page);
  return rows;
}

function answers(views, at) {
  const rows = listJobs(views, { at });
  return {
    rows,
    filtered: FILTERS.map((filter) => paged(views, { ...filter, at })),
    jobs: rows.map((row) => readJob(views, row, at)),
    queues: listQueueStatuses(views, at).queues,
    nodes: toEnd(withAllocations(views, nodeRows(views, {}, at), at)),
  };
}

/** The live answers are themselves right: they agree with the writer's state. */
function checkAgainstWriter({ world }, { rows, filtered, queues, nodes }) {
  expect(filtered).toEqual(FILTERS.map((filter) => rows.filter((row) => matches(row, filter))));
  for (const { queue, queuedJobs, activeJobs, allocated } of queues) {
    const { sets, held } = world.state.jobs.queues.get(queue.name);
    const unfinished = [...sets.values()].flatMap(({ jobs }) => [...jobs]).length;
    const active = world.placed(queue.name).length;
    expect([queuedJobs, activeJobs]).toEqual([unfinished - active, active]);
    if (!rows.some(({ state }) => state === STOPPING || state === RUNNING))
      expect(allocated).toEqual(formatResources(held));
  }
  for (const { spec, jobIds } of nodes) {
    const allocations = world.state.capacity.nodes.get(`local/${spec.name}`)?.allocations ?? [];
    expect(new Set(jobIds)).toEqual(new Set([...allocations].map(({ jobId }) => jobId)));
  }
}

const text = (value) => JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));

test("the answer at any position, or at its time, is the live answer that was given there", () => {
  // Gaps carry a short history across the checkpoints of the counts and the levels of the spans.
  const step = fc.tuple(
    fc.nat(COMMANDS.length - 1),
    fc.nat(1000),
    fc.constantFrom(0, 0, 0, 70, 900, 5000),
    fc.nat(2),
  );
  fc.assert(
    fc.property(fc.array(step, { minLength: 25, maxLength: 40 }), (steps) => {
      const history = new History();
      const { world, views } = history;
      const given = new Map([[0, text(answers(views, NOW))]]);
      const ends = new Map();
      const record = () => given.set(history.position, text(answers(views, NOW)));
      world.putQueue("b");
      world.addNode("n0", 4);
      history.catchUp(0, record);
      for (const [command, n, gap, passedMs] of steps) {
        world.nowMs += passedMs;
        COMMANDS[command](history, n);
        history.catchUp(gap, record);
        ends.set(world.nowMs, history.position);
        checkAgainstWriter(history, answers(views, NOW));
      }
      for (const [position, answer] of given)
        expect(text(answers(views, position)), `at ${position}`).toBe(answer);
      for (const [timeMs, position] of ends) expect(positionAtTime(views, timeMs)).toBe(position);
      expect(positionAtTime(views, 999)).toBe(0);
    }),
    { numRuns: 4 },
  );
});
