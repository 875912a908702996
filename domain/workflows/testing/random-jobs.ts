// Random commands on queues, nodes and jobs, for the property tests and the simulator.

import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { PodReportSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import { QueueSchema } from "../../../gen/muster/v1/queue_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { Outcome, Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { GPU } from "../../capacity/resources.js";
import { type Context, type Decision, record } from "../../decision.js";
import { beginDue, HOLD, RELEASE } from "../../jobs/holding.js";
import { putQueue } from "../../jobs/queues.js";
import type { Job } from "../../jobs/state.js";
import { cancel, preempt, reprioritize, select, steer } from "../../jobs/steer.js";
import { requeue } from "../../jobs/steer-runs.js";
import { submitJobs } from "../../jobs/submit.js";
import { markHeard, reportNodes, reportPod } from "../agent-reports.js";
import { setDraining } from "../drain.js";
import { explainWait } from "../explaining/explain.js";
import { expireLease, removeNode } from "../silent-nodes.js";
import type { State } from "../state.js";
import type { SimulatedArea } from "./area.js";
import { checkJobs } from "./check-jobs.js";
import { type JobOptions, newJob } from "./world.js";

/** A whole number from 0 to just under `bound`. */
type Draw = (bound: number) => number;

type RandomCommand = (state: State, context: Context, draw: Draw) => Decision<unknown>;

export const QUEUES = ["default", "red", "blue"];
export const JOB_SETS = ["one", "two"];
export const NODES = ["n0", "n1", "n2", "n3"];
const LASTING = [
  HoldKind.NO_NODE,
  HoldKind.CORDON,
  HoldKind.QUEUE_LIMIT,
  HoldKind.DEPENDENCY,
  HoldKind.HELD,
  HoldKind.HELD_BY_OTHER,
  HoldKind.START_TIME,
];
const OUTCOMES = [Outcome.UNSPECIFIED, Outcome.UNSPECIFIED, Outcome.ANY, Outcome.FAILURE];
const CLASSES = ["default", "default", "preemptible", "low"];

function oneOf<Item>(draw: Draw, items: readonly Item[]): Item {
  return items[draw(Math.max(1, items.length))] as Item;
}

/** A node's size never changes, so that it cannot shrink below what it holds. */
export function reportNode(state: State, name: string): Decision<void> {
  const index = NODES.indexOf(name);
  const node = create(NodeSpecSchema, {
    name,
    resources: { cpu: String(2 + 2 * index), [GPU]: String(2 * (index % 2)) },
    labels: { zone: `z${index >> 1}` },
  });
  return reportNodes(state, { cluster: "local", agentId: name, incarnation: "1" }, [node]);
}

function randomJobs({ jobs }: State, context: Context, draw: Draw): JobOptions[] {
  const queue = oneOf(draw, [...jobs.queues.keys()]);
  const earlier = draw(5) === 0 ? oneOf<Job | undefined>(draw, [...jobs.byId.values()]) : undefined;
  const dependencies = earlier && [
    { case: "jobId", value: earlier.id } as const,
    { case: "jobSet", value: { queue: earlier.set.queue.config.name, name: earlier.set.name } } as const,
  ];
  const count = 1 + draw(4);
  const grouping = oneOf(draw, ["none", "none", "gang", "array"]);
  const [id, maxRunning] = [context.newId(), 1 + draw(2)];
  // The members of a gang cannot wait for each other.
  const on = dependencies && oneOf(draw, grouping === "gang" ? dependencies.slice(0, 1) : dependencies);
  const spec = {
    priorityClass: oneOf(draw, CLASSES),
    retries: draw(2),
    requeue: oneOf(draw, [Requeue.UNSPECIFIED, Requeue.ALWAYS, Requeue.NEVER, Requeue.ONCE_STOPPED]),
    spread: draw(6) === 0,
    held: draw(20) === 0,
    beginTime: draw(12) === 0 ? timestampFromMs(context.nowMs + draw(2000)) : undefined,
    after: on
      ? [{ on, outcome: oneOf(draw, on.case === "jobId" ? [...OUTCOMES, Outcome.START] : OUTCOMES) }]
      : [],
  };
  const uniformityLabel = oneOf(draw, ["", "", "zone"]);
  const jobSet = oneOf(draw, JOB_SETS);
  return Array.from({ length: count }, (_, index) => ({
    ...{ queue, jobSet, priority: draw(3), ranks: oneOf(draw, [1, 1, 1, 2, 3]) },
    pod: {
      requests: { cpu: String(1 + draw(4)), [GPU]: String(oneOf(draw, [0, 0, 0, 1])) },
      nodeSelector: draw(5) === 0 ? { zone: `z${draw(2)}` } : {},
    },
    spec: {
      ...spec,
      ...(grouping === "gang" && { gang: { id, size: count, uniformityLabel } }),
      ...(grouping === "array" && { array: { id, index, maxRunning } }),
    },
  }));
}

const submitSome: RandomCommand = (state, context, draw) =>
  submitJobs(state.jobs, context, { jobs: randomJobs(state, context, draw).map(newJob) });

const reportSomePod: RandomCommand = (state, _, draw) => {
  const pods = NODES.flatMap((name) => [...(state.capacity.nodes.get(`local/${name}`)?.allocations ?? [])]);
  if (pods.length === 0) return record([]);
  const { jobId, pod } = oneOf(draw, pods);
  const run = state.jobs.byId.get(jobId)?.run;
  const exit = oneOf(draw, [
    undefined,
    { exitCode: 0 },
    { exitCode: 0 },
    { cause: Cause.EXIT_CODE, exitCode: 1 },
  ]);
  const report = create(PodReportSchema, {
    ...{ ref: { jobId, runId: run?.id, pod }, start: {} },
    exit: run?.stopping ? { cause: Cause.CANCELLED } : exit,
  });
  const agentId = run?.pods[pod]?.node.agent.id ?? "";
  return reportPod(state, { cluster: "local", agentId, incarnation: "1" }, report);
};

const steerSome: RandomCommand = ({ jobs }, { caller }, draw) => {
  const steering = oneOf(draw, [
    cancel(""),
    preempt(""),
    requeue(""),
    reprioritize(draw(3)),
    HOLD,
    RELEASE,
    RELEASE,
  ]);
  const selection =
    draw(4) === 0
      ? { queue: oneOf(draw, QUEUES), jobSet: oneOf(draw, JOB_SETS) }
      : { jobIds: [oneOf<string | undefined>(draw, [...jobs.byId.keys()]) ?? "none"] };
  return steer(jobs, caller, select(jobs, caller, selection, steering), steering);
};

const beginSome: RandomCommand = ({ jobs }, { nowMs }) => record(beginDue(jobs, nowMs).events);

const putSomeQueue: RandomCommand = ({ jobs }, { caller }, draw) => {
  const queue = create(QueueSchema, {
    name: oneOf(draw, QUEUES),
    priorityFactor: oneOf(draw, [1, 2, 4]),
    resourceLimits: draw(3) === 0 ? { cpu: (1 + draw(3)) / 4 } : {},
    cordoned: draw(8) === 0,
  });
  return record(putQueue(jobs, caller, queue, "queue"));
};

const addSomeNode: RandomCommand = (state, context, draw) => {
  const name = oneOf(draw, NODES);
  return state.capacity.agents.has(name) ? markHeard(state, context, name) : reportNode(state, name);
};

const loseSomeNode: RandomCommand = (state, context, draw) =>
  expireLease(state, context, oneOf(draw, NODES), 0);

const removeSomeNode: RandomCommand = (state, { caller }, draw) =>
  removeNode(state, caller, { cluster: "local", name: oneOf(draw, NODES) }, "");

const drainSomeNode: RandomCommand = (state, { caller }, draw) => {
  const draining = draw(3) === 0;
  const node = { cluster: "local", name: oneOf(draw, NODES) };
  return setDraining(state, caller, { node, draining, reason: "", evict: draining && draw(2) === 0 });
};

const WEIGHTED: readonly RandomCommand[] = [
  ...Array<RandomCommand>(10).fill(reportSomePod),
  ...Array<RandomCommand>(5).fill(submitSome),
  ...[addSomeNode, addSomeNode, addSomeNode, steerSome, steerSome, putSomeQueue, putSomeQueue],
  ...[loseSomeNode, removeSomeNode, drainSomeNode, steerSome, beginSome],
];

/** Brings back the nodes, ends what runs, and cancels what can never run. */
function finishJobs(state: State, context: Context): Decision<unknown> | undefined {
  const { jobs, capacity } = state;
  const live = [...jobs.byId.values()].filter(
    ({ set, shape }) => JOB_SETS.includes(set.name) && !shape.pulled,
  );
  if (live.length === 0) return undefined;
  for (const name of NODES) {
    const node = capacity.nodes.get(`local/${name}`);
    if (!node?.agent.heard) return node ? markHeard(state, context, name) : reportNode(state, name);
    if (node.draining)
      return setDraining(state, context.caller, {
        node: { cluster: node.cluster, name },
        draining: false,
        reason: "",
        evict: false,
      });
    if (node.allocations.size > 0) return reportSomePod(state, context, (bound) => Math.min(1, bound - 1));
  }
  const [{ id }] = live as [Job];
  const [hold] = explainWait(state, id, context.nowMs)?.holds ?? [];
  // Another area may hold the room for now.
  if (hold && !LASTING.includes(hold.kind)) return undefined;
  return hold ? steer(jobs, context.caller, [id], cancel("")) : record([]);
}

export const JOBS: SimulatedArea = {
  name: "jobs",
  command(state, context, random) {
    const draw: Draw = (bound) => random.int(bound);
    return oneOf(draw, WEIGHTED)(state, context, draw);
  },
  check: checkJobs,
  finish: finishJobs,
};
