import { create } from "@bufbuild/protobuf";
import { beforeEach, expect, test } from "vitest";
import { HelloSchema, PodReportSchema } from "../../gen/muster/v1/agent_service_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../gen/muster/v1/spec_pb.js";
import { recordHearings } from "../capacity/decide.js";
import { record } from "../decision.js";
import { kindOf } from "../entry.js";
import { reportMissingPods, reportPod } from "../workflows/agent-reports.js";
import { ordersForJobs } from "../workflows/orders.js";
import { removeNode } from "../workflows/silent-nodes.js";
import { ADMIN, World } from "../workflows/testing/world.js";
import { MAX_REQUEUES_AFTER_LOSS } from "./settle.js";
import { cancel, preempt, reprioritize } from "./steer.js";

let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 2);
});

const story = (id: string) => world.eventsOf(id).map(kindOf);
function lose(name) {
  world.run(({ capacity }) =>
    record(recordHearings(capacity, [{ agentId: name, heard: false, lastHeardMs: 0 }])),
  );
  world.run((state) => removeNode(state, ADMIN, { cluster: "local", name }, ""));
}

test("a job that succeeds tells its story in order, and leaves nothing in the state", () => {
  const id = world.submit();
  world.finish(id);
  expect(story(id)).toEqual([
    "jobSubmitted",
    "runLeased",
    "podAccepted",
    "podStarted",
    "podExited",
    "runEnded",
    "jobEnded",
  ]);
  expect(world.job(id)).toMatchObject({ state: JobState.SUCCEEDED, exitCode: 0 });
  const { byId, shapes, queues } = world.state.jobs;
  expect([
    byId.size,
    shapes.size,
    queues.get("default")?.sets.size,
    queues.get("default")?.held.size,
  ]).toEqual([0, 0, 0, 0]);
});

test("a cancelled job holds its capacity until its exit is confirmed", () => {
  const [first, second] = world.submitMany(2, { cpu: 2 });
  world.steer({ jobIds: [first] }, cancel("wrong data"));
  expect(world.job(first).state).toBe(JobState.STOPPING);
  expect(world.placed()).toEqual([first]);
  world.confirmStops();
  expect(world.job(first)).toMatchObject({
    state: JobState.CANCELLED,
    failure: { message: "cancelled by admin: wrong data" },
  });
  expect(world.placed()).toEqual([second]);
});

test("the lower priority number goes first, and reprioritizing moves a job", () => {
  const blocker = world.submit({ cpu: 2 });
  const ids = world.submitAll([5, 1, 3, 1].map((priority) => ({ cpu: 2, priority })));
  world.steer({ jobIds: [ids[0]] }, reprioritize(2));
  const order = [blocker, ids[1], ids[3], ids[0], ids[2]];
  for (const id of order) {
    expect(world.placed()).toEqual([id]);
    world.finish(id);
  }
});

test("retries keep the cause of each failure", () => {
  const id = world.submit({ spec: { retries: 1 } });
  world.fail(id, 0, Cause.OUT_OF_MEMORY);
  world.fail(id);
  const job = world.job(id);
  expect(job.runs.map(({ failure }) => failure?.cause)).toEqual([Cause.OUT_OF_MEMORY, Cause.EXIT_CODE]);
  expect(job).toMatchObject({ state: JobState.FAILED, exitCode: 3 });
});

test("a job that cannot start is not retried", () => {
  const id = world.submit({ spec: { retries: 5 } });
  world.fail(id, 0, Cause.CANNOT_START);
  expect(world.job(id).state).toBe(JobState.FAILED);
});

test("a lost run is requeued a limited number of times, and its late report changes nothing", () => {
  const id = world.submit();
  const ref = { jobId: id, runId: world.job(id).runs[0].id, pod: 0 };
  const late = (fields) =>
    world.run((state) =>
      reportPod(
        state,
        { cluster: "local", agentId: "a", incarnation: "1" },
        create(PodReportSchema, { ref, ...fields }),
      ),
    );
  for (let losses = 0; losses < MAX_REQUEUES_AFTER_LOSS; losses++) {
    lose("a");
    world.addNode("a", 2);
  }
  expect([late({ start: {} }), late({ exit: {} })]).toEqual(["kill", "forget"]);
  expect(world.job(id).state).toBe(JobState.LEASED);
  lose("a");
  expect(world.job(id)).toMatchObject({ state: JobState.FAILED, failure: { cause: Cause.LOST } });
});

test.each([
  [Requeue.UNSPECIFIED, JobState.QUEUED, JobState.FAILED],
  [Requeue.ALWAYS, JobState.QUEUED, JobState.LEASED],
  [Requeue.ONCE_STOPPED, JobState.QUEUED, JobState.LEASED],
  [Requeue.NEVER, JobState.FAILED, JobState.FAILED],
])(
  "with requeue %i, a loss leaves state %i and a preemption state %i",
  (requeue, afterLoss, afterPreemption) => {
    const preempted = world.submit({ spec: { requeue } });
    world.steer({ jobIds: [preempted] }, preempt(""));
    world.confirmStops();
    expect(world.job(preempted).state).toBe(afterPreemption);
    const lost = world.submit({ spec: { requeue } });
    lose("a");
    expect(world.job(lost).state).toBe(afterLoss);
  },
);

test("a pod that its agent had accepted and no longer has is lost; one not yet accepted is not", () => {
  const [accepted, leased] = world.submitMany(2);
  world.report(accepted, 0, {});
  const hello = create(HelloSchema, { cluster: "local", agentId: "a" });
  world.run((state, context) => reportMissingPods(state, context, hello));
  expect([accepted, leased].map((id) => world.job(id).runs.length)).toEqual([2, 1]);
});

test("ranks after 0 are started once rank 0 has, and one rank's failure stops the rest and is the cause", () => {
  world.addNode("b", 2);
  const id = world.submit({ ranks: 2, cpu: 2 });
  const orders = () => ordersForJobs(world.state, [id]).map(({ kind, ref }) => `${kind} ${ref.pod}`);
  expect(orders()).toEqual(["start 0"]);
  world.report(id, 0, { start: { rendezvous: { host: "a", port: 1 } } });
  expect(ordersForJobs(world.state, [id])).toMatchObject([
    { rank: 1, worldSize: 2, rendezvous: { host: "a" } },
  ]);
  world.fail(id, 1);
  expect(orders()).toEqual(["stop 0"]);
  world.confirmStops();
  expect(world.job(id).failure).toMatchObject({ pod: 1, message: "rank 1 on b: exited with code 3" });
});

test("a gang of jobs waits for all its members, and stops together", () => {
  const member = { spec: { gang: { id: "g", size: 2 } } };
  const first = world.submit(member);
  expect(world.placed()).toEqual([]);
  const second = world.submit(member);
  expect(world.placed()).toEqual([first, second]);
  expect(() => world.submit(member)).toThrow(/gang "g" takes no more jobs/);
  world.fail(second);
  world.confirmStops();
  expect(world.job(second).failure?.cause).toBe(Cause.EXIT_CODE);
  expect(world.job(first)).toMatchObject({ state: JobState.FAILED, failure: { cause: Cause.GANG } });
  expect(world.state.jobs.queues.get("default")?.gangs.size).toBe(0);
});

test("cancelling a waiting member of a gang cancels the others", () => {
  const [first, second] = world.submitMany(2, { cpu: 2, spec: { gang: { id: "g", size: 2 } } });
  world.steer({ jobIds: [first] }, cancel(""));
  expect(world.job(second)).toMatchObject({ state: JobState.CANCELLED, failure: { cause: Cause.GANG } });
});
