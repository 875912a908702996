import type { Device } from "../../../gen/muster/v1/capacity_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { pickDevices } from "../../capacity/devices.js";
import { formatResources } from "../../capacity/resources.js";
import type { Context, Draft } from "../../decision.js";
import { classRule } from "../../jobs/classes.js";
import { jobEvent } from "../../jobs/events.js";
import { compareHosts } from "../../jobs/host-list.js";
import { type Job, type Jobs, membersOf } from "../../jobs/state.js";
import { stopRun } from "../../jobs/steer.js";
import { shouldDefer } from "../../jobs/suspicion.js";
import type { State } from "../state.js";
import type { Berth } from "./berth.js";
import { boardOf } from "./board.js";
import { holdingsOf } from "./judge.js";
import type { Contender } from "./line.js";
import { Pass, type Step } from "./pass.js";
import type { Unit } from "./unit.js";

/** With no other change, estimates and waits are looked at again this often. */
const REVIEW_MS = 60_000;

const nameOf = ({ node: { cluster, name } }: Berth) => ({ cluster, name });

/** Slurm's users expect ranks to follow the order of the nodes' names. Only pods that are alike can swap. */
function inNameOrder({ demands }: Job["shape"], placed: readonly Berth[]): Berth[] {
  let kind = 0;
  return placed
    .map((berth, pod) => ({ berth, kind: demands[pod] === demands[pod - 1] ? kind : ++kind }))
    .sort((a, b) => a.kind - b.kind || compareHosts(a.berth.node.name, b.berth.node.name))
    .map(({ berth }) => berth);
}

function lease(jobs: Jobs, context: Context, { job, unit }: Contender, found: readonly Berth[]): Draft[] {
  const leased = jobs.byId.get(job.id) as Job;
  const placed = leased.shape.isAllocation ? inNameOrder(leased.shape, found) : found;
  const holdings = holdingsOf(unit, placed);
  const taken = new Set<Device>();
  const devices = holdings.map((holding, pod) => ({
    ids: pickDevices((placed[pod] as Berth).node, holding, taken),
  }));
  if (
    placed.length === 1 &&
    taken.size > 0 &&
    shouldDefer(leased, (placed[0] as Berth).node, devices[0]?.ids ?? [])
  )
    return [jobEvent(job.id, { case: "runDeferred", value: {} })];
  let rank = 0;
  return membersOf(leased).map(({ id, attempts, shape: { demands } }) => {
    const firstRank = rank;
    rank += demands.length;
    const own = holdings.slice(firstRank, rank);
    const isAsAsked = own.every((holding, pod) => holding === demands[pod]?.requests);
    return jobEvent(id, {
      case: "runLeased",
      value: {
        runId: context.newId(),
        attempt: attempts + 1,
        nodes: placed.slice(firstRank, rank).map(nameOf),
        firstRank,
        worldSize: placed.length,
        devices: taken.size > 0 ? devices.slice(firstRank, rank) : [],
        holdings: isAsAsked ? [] : own.map((holding) => ({ resources: formatResources(holding) })),
      },
    });
  });
}

function whyEvicted({ classes }: Jobs, { shape, set }: Job, { rule, queue, shape: winner }: Unit): string {
  const forJob = `preempted for a job of queue ${queue.config.name}`;
  return classRule(classes, shape.priorityClass).priority === rule.priority
    ? `${forJob}, since queue ${set.queue.config.name} was above its fair share`
    : `${forJob} in the higher priority class ${winner.priorityClass}`;
}

function eventsOf({ jobs }: State, context: Context, step: Step): Draft[] {
  if (step.kind === "pause") return [];
  const { contender } = step;
  if (step.kind === "start") return lease(jobs, context, contender, step.placed);
  const { victims, placed } = step.kind === "preempt" ? step : { victims: [], placed: [] };
  return [
    ...victims.flatMap(
      (victim) => stopRun(victim, Cause.PREEMPTED, whyEvicted(jobs, victim, contender.unit)) ?? [],
    ),
    jobEvent(contender.job.id, { case: "roomKept", value: { nodes: placed.map(nameOf) } }),
  ];
}

/** Starts all that can start, if anything has changed. It yields no events when it only pauses. */
export function* schedule(state: State, context: Context): Generator<Draft[]> {
  for (;;) {
    const board = boardOf(state);
    const moment = `${board.changedAt} ${Math.floor(context.nowMs / REVIEW_MS)}`;
    if (board.settled === moment) return;
    const step = new Pass(board, context.nowMs).next();
    if (step) yield eventsOf(state, context, step);
    else board.settled = moment;
  }
}
