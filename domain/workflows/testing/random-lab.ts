// Random commands in a GPU lab: several owners under limits, time limits and resumes, and devices that fail.

import { create } from "@bufbuild/protobuf";
import { PodReportSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { QueueSchema } from "../../../gen/muster/v1/queue_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { Outcome, Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { HOSTNAME_LABEL } from "../../capacity/filters.js";
import { GPU } from "../../capacity/resources.js";
import { type Context, type Decision, type Draft, record } from "../../decision.js";
import { RELEASE } from "../../jobs/holding.js";
import { enforceIdleLimit } from "../../jobs/idle.js";
import { putQueue } from "../../jobs/queues.js";
import type { Job, RunPod } from "../../jobs/state.js";
import { cancel, preempt, select, steer } from "../../jobs/steer.js";
import { extend, livePodsOf, requeue } from "../../jobs/steer-runs.js";
import { submitJobs } from "../../jobs/submit.js";
import { markHeard, reportNodes, reportPod } from "../agent-reports.js";
import { setDraining } from "../drain.js";
import { endOutages } from "../outages.js";
import { expireLease } from "../silent-nodes.js";
import type { State } from "../state.js";
import type { Random, SimulatedArea } from "./area.js";
import { type JobOptions, newJob } from "./world.js";

type RandomCommand = (state: State, context: Context, random: Random) => readonly Draft[];

const CLUSTER = "lab";
const QUEUES = ["vision", "speech"];
const OWNERS = ["ada", "bo", "cy"];
const GPUS_OF: Readonly<Record<string, number>> = { big: 4, small: 2, tiny: 2 };
const NODES = Object.keys(GPUS_OF);
/** Every pod that gets it fails, and no probe knows. */
const CURSED = "GPU-tiny-1";
/** Keeps out other areas' jobs, on which nobody here reports. */
const TAINT = { key: CLUSTER, effect: "NoSchedule" };
const SECONDS = [0, 60, 600, 7_200];
/** Enough alike jobs for a bad GPU to be told from a bad program. */
const SWEEP = 16;
const ONE_GPU = { cpu: "1", [GPU]: "1" };
const SWEEPS: readonly JobOptions[] = [
  { pod: { requests: ONE_GPU }, spec: { retries: 1 } },
  { pod: { requests: ONE_GPU, nodeSelector: { [HOSTNAME_LABEL]: "tiny" } } },
];

const oneOf = <Item>(random: Random, items: readonly Item[]): Item => random.pick(items) as Item;
const identityOf = (agentId: string) => ({ cluster: CLUSTER, agentId, incarnation: "1" });
const nodeOf = ({ capacity }: State, name: string) => capacity.nodes.get(`${CLUSTER}/${name}`);
const jobsOf = ({ jobs }: State): Job[] =>
  [...jobs.byId.values()].filter(({ shape }) => shape.demands[0]?.cluster === CLUSTER);

function reportNode(state: State, name: string, { sickGpu = -1, unwell = "" } = {}): readonly Draft[] {
  const devices = Array.from({ length: GPUS_OF[name] ?? 0 }, (_, index) => ({
    ...{ id: `GPU-${name}-${index}`, index: String(index), resource: GPU },
    fault: index === sickGpu ? "Xid 79" : "",
  }));
  const resources = { cpu: "8", memory: "16Gi", [GPU]: String(devices.length) };
  const spec = create(NodeSpecSchema, { name, resources, devices, unwell, taints: [TAINT] });
  return reportNodes(state, identityOf(name), [spec]).events;
}

function putLabQueue({ jobs }: State, { caller }: Context, name: string, settings = {}): Draft[] {
  const queue = create(QueueSchema, { name, priorityFactor: 1, userOwners: [caller.user], ...settings });
  return putQueue(jobs, caller, queue, "queue");
}

/** The agents that a new writer has yet to hear, and the queues. */
function openLab(state: State, context: Context): Draft[] {
  return [
    ...QUEUES.flatMap((name) => (state.jobs.queues.has(name) ? [] : putLabQueue(state, context, name))),
    ...NODES.flatMap((name) =>
      nodeOf(state, name) ? markHeard(state, context, name).events : reportNode(state, name),
    ),
  ];
}

function randomJob(state: State, random: Random): JobOptions {
  const [gpus, deadlineSeconds] = [oneOf(random, [0, 1, 1, 2, 2, 4]), oneOf(random, SECONDS)];
  const earlier = random.chance(0.15) ? random.pick(jobsOf(state)) : undefined;
  const outcome = oneOf(random, [Outcome.UNSPECIFIED, Outcome.ANY, Outcome.FAILURE]);
  return {
    ranks: gpus < 4 && random.chance(0.2) ? 2 : 1,
    pod: { requests: { cpu: "1", [GPU]: String(gpus) }, deadlineSeconds, exclusive: random.chance(0.05) },
    spec: {
      priorityClass: oneOf(random, ["default", "default", "preemptible", "low"]),
      retries: random.int(2),
      resumes: deadlineSeconds > 0 ? random.int(3) : 0,
      requeue: oneOf(random, [Requeue.UNSPECIFIED, Requeue.ALWAYS, Requeue.NEVER]),
      after: earlier ? [{ on: { case: "jobId", value: earlier.id }, outcome }] : [],
    },
  };
}

const submitSome: RandomCommand = (state, context, random) => {
  if (jobsOf(state).length > 8) return [];
  const kinds: JobOptions[] = random.chance(0.03)
    ? Array(SWEEP).fill(oneOf(random, SWEEPS))
    : Array.from({ length: 1 + random.int(3) }, () => randomJob(state, random));
  const [queue, user] = [oneOf(random, QUEUES), oneOf(random, OWNERS)];
  const jobs = kinds.map(({ pod, spec, ...job }) =>
    newJob({
      ...job,
      queue,
      jobSet: CLUSTER,
      pod: { ...pod, tolerations: [TAINT] },
      spec: { ...spec, cluster: CLUSTER },
    }),
  );
  return submitJobs(state.jobs, { ...context, caller: { ...context.caller, user } }, { jobs }).events;
};

/** As the agents that are in contact. `endOf` gives undefined for a pod that goes on. */
function reportPods(state: State, endOf: (job: Job, pod: RunPod) => Cause | undefined): Draft[] {
  return jobsOf(state).flatMap((job) =>
    livePodsOf(job).flatMap((pod) => {
      if (!pod.node.agent.heard) return [];
      const failure = pod.devices?.includes(CURSED) ? Cause.EXIT_CODE : undefined;
      const cause = job.run?.stopping ? Cause.CANCELLED : (failure ?? endOf(job, pod));
      const ref = { jobId: job.id, runId: job.run?.id, pod: pod.pod };
      const report = create(PodReportSchema, {
        ref,
        start: {},
        exit: cause === undefined ? cause : { cause },
      });
      return reportPod(state, identityOf(pod.node.name), report).events;
    }),
  );
}

const reportSome: RandomCommand = (state, _, random) =>
  reportPods(state, ({ shape }, { pod }) => {
    if (random.chance(0.7)) return undefined;
    if (shape.demands[pod]?.deadlineSeconds && random.chance(0.5)) return Cause.DEADLINE;
    return random.chance(0.1) ? Cause.EXIT_CODE : Cause.UNSPECIFIED;
  });

const probeSome: RandomCommand = (state, _, random) =>
  reportNode(state, oneOf(random, NODES), {
    sickGpu: random.int(4),
    unwell: random.chance(0.1) ? "its disk is full" : "",
  });

const drainSome: RandomCommand = (state, { caller }, random) => {
  const [draining, node] = [random.chance(0.6), { cluster: CLUSTER, name: oneOf(random, NODES) }];
  const gpu = oneOf(random, ["", "0", "0", "1"]);
  return setDraining(state, caller, {
    node,
    gpu,
    draining,
    reason: "",
    evict: draining && random.chance(0.3),
  }).events;
};

const limitSome: RandomCommand = (state, context, random) => {
  const amounts = { [GPU]: String(2 + random.int(4)) };
  const limits = [
    { amountLimits: amounts },
    { userLimits: { amounts } },
    { classLimits: { default: { amounts } } },
    { maxTimeSeconds: 7_200, defaultTimeSeconds: 600, idleGpuSeconds: 1 },
  ];
  return putLabQueue(state, context, oneOf(random, QUEUES), oneOf<object>(random, limits));
};

const steerSome: RandomCommand = (state, { caller, nowMs }, random) => {
  const job = random.pick(jobsOf(state));
  if (!job) return [];
  const idle = enforceIdleLimit(job, Array(2).fill({ idleSeconds: 9 }), nowMs);
  if (idle.length > 0) return idle;
  const steering = oneOf(random, [cancel(""), preempt(""), requeue(""), extend(600, true, nowMs)]);
  return steer(state.jobs, caller, select(state.jobs, caller, { jobIds: [job.id] }, steering), steering)
    .events;
};

const silenceSome: RandomCommand = (state, context, random) =>
  expireLease(state, context, oneOf(random, NODES), 0, random.chance(0.2)).events;

const WEIGHTED: readonly RandomCommand[] = [
  ...Array<RandomCommand>(5).fill(submitSome),
  ...Array<RandomCommand>(3).fill(reportSome),
  ...[probeSome, drainSome, limitSome, steerSome, silenceSome],
];

/** Every job fits the lab once it is whole and has no limits, so each must come to its end with no cancel. */
function finish(state: State, context: Context): Decision<void> | undefined {
  const { capacity, restore } = state;
  if (jobsOf(state).length === 0) return undefined;
  const undrain = (name: string) =>
    setDraining(state, context.caller, {
      node: { cluster: CLUSTER, name },
      draining: false,
      reason: "",
      evict: false,
    });
  const steps = [
    () => openLab(state, context),
    // The jobs' area may have held some.
    () => jobsOf(state).flatMap((job) => RELEASE.eventFor(job, context.caller) ?? []),
    () => [
      ...QUEUES.flatMap((name) => putLabQueue(state, context, name)),
      ...NODES.flatMap((name) => reportNode(state, name)),
      ...NODES.flatMap((name) => (nodeOf(state, name)?.draining ? undrain(name).events : [])),
    ],
    () => (restore.heldAt ? [] : reportPods(state, () => Cause.UNSPECIFIED)),
    () => endOutages(capacity, Number.POSITIVE_INFINITY).events,
  ];
  for (const step of steps) {
    const events = step();
    if (events.length > 0) return record(events);
  }
  return record([]);
}

export const LAB: SimulatedArea = {
  name: "lab",
  command(state, context, random) {
    const opening = openLab(state, context);
    const isMostlyAway = NODES.filter((name) => nodeOf(state, name)?.agent.heard).length < 2;
    const opens = opening.length > 0 && (isMostlyAway || random.chance(0.1));
    return record(opens ? opening : [...oneOf(random, WEIGHTED)(state, context, random)]);
  },
  // The jobs' area checks the totals, and the simulator's audit each lease.
  check: () => {},
  finish,
};
