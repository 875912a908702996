// Random commands on slices, reservations and the jobs around them, for the property tests and the simulator.
import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { PodReportSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { CreateReservationRequestSchema } from "../../../gen/muster/v1/reservation_service_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { type Context, type Decision, record } from "../../decision.js";
import type { RunPod } from "../../jobs/state.js";
import { cancel, steer } from "../../jobs/steer.js";
import { submitJobs } from "../../jobs/submit.js";
import { ringAlarms } from "../../reservations/clock.js";
import { createReservation, type Scope } from "../../reservations/create.js";
import { type Opening, operate } from "../../reservations/operation.js";
import { isLive } from "../../reservations/reservation.js";
import { deleteReservation, releaseSlice, resetReservation } from "../../reservations/steer.js";
import { markHeard, reportNodes, reportPod } from "../agent-reports.js";
import { setDraining } from "../drain.js";
import { intoReservations } from "../reserving/admit.js";
import { scopeOf } from "../reserving/scope.js";
import { expireLease } from "../silent-nodes.js";
import type { State } from "../state.js";
import type { Random, SimulatedArea } from "./area.js";
import { checkReservations } from "./check-reservations.js";
import { newJob } from "./world.js";

type RandomCommand = (state: State, context: Context, random: Random) => Decision<unknown>;

const CLUSTER = "pod";
const JOB_SET = "beside-reservations";
const NAMES = ["r0", "r1", "r2", "r3"];
/** Each host's accelerator and slice. A v4-16 has two hosts. */
export const HOSTS: Readonly<Record<string, readonly [string, string]>> = {
  g0: ["h100-8", "g0"],
  g1: ["h100-8", "g1"],
  g2: ["h100-8", "g2"],
  t0: ["v4-16", "left"],
  t1: ["v4-16", "left"],
  t2: ["v4-16", "right"],
  t3: ["v4-16", "right"],
};

function oneOf<Item>(random: Random, items: readonly Item[]): Item {
  return random.pick(items) as Item;
}

export function reportHost(state: State, context: Context, name: string): Decision<void> {
  if (state.capacity.agents.has(name)) return markHeard(state, context, name);
  const [accelerator, slice] = HOSTS[name] ?? [];
  const node = create(NodeSpecSchema, { name, accelerator, slice, resources: { cpu: "4" } });
  return reportNodes(state, { cluster: CLUSTER, agentId: name, incarnation: "1" }, [node]);
}

function operation(state: State, context: Context, open: (scope: Scope) => Opening): Decision<string> {
  return operate(context, { requestId: "", digest: "" }, () => open(scopeOf(state)));
}

const createSome: RandomCommand = (state, context, random) => {
  const sometime = () => (random.chance(0.15) ? durationFromMs(random.int(3_000)) : undefined);
  const spec = {
    name: oneOf(random, NAMES),
    cluster: CLUSTER,
    accelerator: oneOf(random, ["h100-8", "v4-16"]),
    sliceCount: oneOf(random, [1, 1, 2, 3]),
    spot: random.chance(0.4),
  };
  const request = create(CreateReservationRequestSchema, {
    spec,
    startAfter: sometime(),
    startWithin: sometime(),
  });
  return operation(state, context, (scope) => createReservation(scope, context, request));
};

const resetSome: RandomCommand = (state, context, random) =>
  operation(state, context, (scope) => resetReservation(scope, context.caller, oneOf(random, NAMES)));

const deleteSome: RandomCommand = (state, context, random) =>
  operation(state, context, (scope) => {
    const name = oneOf(random, NAMES);
    return random.chance(0.2)
      ? releaseSlice(scope, context.caller, name, oneOf(random, [name, `${name}-0`]))
      : deleteReservation(scope, context.caller, name, random.chance(0.5));
  });

const submitSome: RandomCommand = (state, context, random) => {
  const spec = {
    cluster: CLUSTER,
    reservation: random.chance(0.6) ? oneOf(random, NAMES) : "",
    priorityClass: oneOf(random, ["default", "preemptible"]),
    requeue: oneOf(random, [Requeue.UNSPECIFIED, Requeue.ALWAYS]),
  };
  const job = newJob({ jobSet: JOB_SET, cpu: 1 + random.int(3), ranks: 1 + random.int(2), spec });
  return submitJobs(state.jobs, context, { jobs: intoReservations(state, context.caller, [job]) });
};

function podsOnHosts({ capacity, jobs }: State): RunPod[] {
  return Object.keys(HOSTS)
    .flatMap((name) => [...(capacity.nodes.get(`${CLUSTER}/${name}`)?.allocations ?? [])])
    .flatMap(({ jobId, pod }) => jobs.byId.get(jobId)?.run?.pods[pod] ?? []);
}

/** As the pod's agent, which obeys a stop whatever `exit` says. */
function report(state: State, { jobId, pod, node }: RunPod, exit?: { cause: Cause }): Decision<unknown> {
  const run = state.jobs.byId.get(jobId)?.run;
  const fields = {
    ref: { jobId, runId: run?.id, pod },
    start: {},
    exit: run?.stopping ? { cause: Cause.CANCELLED } : exit,
  };
  const agent = { cluster: CLUSTER, agentId: node.agent.id, incarnation: "1" };
  return reportPod(state, agent, create(PodReportSchema, fields));
}

const reportSome: RandomCommand = (state, _, random) => {
  const pod = random.pick(podsOnHosts(state));
  if (!pod) return record([]);
  const exits = random.chance(state.reservations.byHostJob.has(pod.jobId) ? 0.05 : 0.5);
  const cause = oneOf(random, [Cause.UNSPECIFIED, Cause.EXIT_CODE, Cause.CANNOT_START, Cause.LOST]);
  return report(state, pod, exits ? { cause } : undefined);
};

const changeSomeHost: RandomCommand = (state, context, random) => {
  const name = oneOf(random, Object.keys(HOSTS));
  if (random.chance(0.1)) return expireLease(state, context, name, 0);
  if (!state.capacity.nodes.get(`${CLUSTER}/${name}`)?.agent.heard) return reportHost(state, context, name);
  const draining = random.chance(0.1);
  const drain = {
    node: { cluster: CLUSTER, name },
    draining,
    reason: "",
    evict: draining && random.chance(0.5),
  };
  return setDraining(state, context.caller, drain);
};

const ring: RandomCommand = ({ reservations }, { nowMs }) => record(ringAlarms(reservations, nowMs));

const WEIGHTED: readonly RandomCommand[] = [
  ...Array<RandomCommand>(10).fill(reportSome),
  ...Array<RandomCommand>(4).fill(changeSomeHost),
  ...[createSome, createSome, createSome, submitSome, submitSome, submitSome],
  ...[resetSome, resetSome, deleteSome, deleteSome, ring],
];

/** What agents would report next: each pod starts, and all but the scripts end. */
export function nextReport(state: State): Decision<unknown> | undefined {
  for (const pod of podsOnHosts(state)) {
    if (!state.reservations.byHostJob.has(pod.jobId)) return report(state, pod, { cause: Cause.UNSPECIFIED });
    if (pod.phase !== "started" || state.jobs.byId.get(pod.jobId)?.run?.stopping) return report(state, pod);
  }
  return undefined;
}

function finish(state: State, context: Context): Decision<unknown> | undefined {
  const reported = nextReport(state);
  if (reported) return reported;
  const all = [...state.reservations.byName.values()].map(({ reservation }) => reservation);
  const next = all.find(isLive) ?? all[0];
  if (next)
    return operation(state, context, (scope) =>
      deleteReservation(scope, context.caller, next.fullName, true),
    );
  const left = [...state.jobs.byId.values()].flatMap(({ id, set }) => (set.name === JOB_SET ? id : []));
  if (left.length > 0) return steer(state.jobs, context.caller, left, cancel(""));
  // Other areas' jobs must not be placed where nobody will report on them.
  const host = Object.keys(HOSTS).find((name) => state.capacity.agents.has(name));
  return host === undefined ? undefined : expireLease(state, context, host, 0);
}

export const RESERVATIONS: SimulatedArea = {
  name: "reservations",
  command: (state, context, random) => oneOf(random, WEIGHTED)(state, context, random),
  check: checkReservations,
  finish,
};
