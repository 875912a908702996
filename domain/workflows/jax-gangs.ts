import { type CoordinationEvent, Departure, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { PodExited, RunEnded, RunLeased } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, type PodExit } from "../../gen/muster/v1/run_pb.js";
import { jaxConfig } from "../coordination/config.js";
import { consequences } from "../coordination/consequences.js";
import { Status } from "../coordination/events.js";
import { creation, endCoordinator } from "../coordination/lifecycle.js";
import { type Coordinator, taskOf } from "../coordination/state.js";
import { failTasks, leaving } from "../coordination/tasks.js";
import type { Context, Draft } from "../decision.js";
import { jobEvent } from "../jobs/events.js";
import type { State } from "./state.js";

const STOPS = [Cause.CANCELLED, Cause.PREEMPTED, Cause.EVICTED, Cause.NODE_FAULT, Cause.DEADLINE];

function openFor({ jobs }: State, jobId: string, { runId, attempt, nodes }: RunLeased): Draft[] {
  const job = jobs.byId.get(jobId);
  if (!job?.shape.jax) return [];
  const clusters = [...new Set(nodes.map(({ cluster }) => cluster))];
  const run = { jobId, queue: job.set.queue.config.name, attempt, clusters };
  return [creation(runId, { config: jaxConfig(nodes.length, job.shape.jax), owner: job.shape.owner, run })];
}

function troubleOf({ cause, containers }: PodExit, hasRegistered: boolean): [Trouble, string] {
  // JAX aborts on errors of its own.
  const bySignal = containers.some(({ signal }) => signal !== "" && signal !== "SIGABRT");
  if (STOPS.includes(cause)) return [Trouble.STOPPED, "was stopped"];
  if (cause === Cause.LOST) return [Trouble.SILENT, "was lost"];
  if (cause === Cause.OUT_OF_MEMORY || bySignal) return [Trouble.KILLED, "was killed"];
  return hasRegistered ? [Trouble.EXITED, "failed"] : [Trouble.NEVER_STARTED, "never started"];
}

/** The others hear of a rank's end at once, and not after a heartbeat timeout. */
function afterExit(coordinator: Coordinator, { pod, exit }: PodExited): Draft[] {
  const { phase, registrations } = taskOf(coordinator, pod);
  if (phase === "failed") return [];
  const isClean =
    !exit || exit.cause === Cause.UNSPECIFIED || (phase === "left" && STOPS.includes(exit.cause));
  if (isClean) return [leaving(coordinator, pod, Departure.EXIT)];
  const [trouble, verb] = troubleOf(exit, registrations > 0);
  const what = `${verb}: ${exit.message}`;
  return [failTasks(coordinator, { tasks: [pod], trouble, code: Status.UNAVAILABLE, what })];
}

function afterRun(coordinator: Coordinator, { failure }: RunEnded): Draft[] {
  // The last pod's failure is yet to be propagated, and the coordinator ends after that.
  if (coordinator.tally.failed > 0 && !coordinator.failure) return [];
  return endCoordinator(coordinator, failure && `its run ended: ${failure.message}`);
}

/** The run is stopped, since a rank that is frozen, or does not poll, would not end by itself. */
function afterCoordination({ jobs, coordinators }: State, event: CoordinationEvent, nowMs: number): Draft[] {
  const coordinator =
    event.kind.case === "errorPropagated" ? coordinators.get(event.coordinatorId) : undefined;
  if (!coordinator?.run || !coordinator.failure) return consequences(coordinators, event, nowMs);
  const { jobId } = coordinator.run;
  const run = jobs.byId.get(jobId)?.run;
  if (run?.id !== coordinator.id) return endCoordinator(coordinator);
  const { message, tasks } = coordinator.failure.blame;
  const failure = { cause: Cause.GANG, message, pod: tasks[0] };
  const stop = jobEvent(jobId, { case: "runStopRequested", value: { runId: run.id, failure } });
  return [...consequences(coordinators, event, nowMs), ...(run.stopping || run.failure ? [] : [stop])];
}

/** Gives each run of a JAX job a coordinator with the run's id, and lets each fail the other. */
export function coordinate(state: State, { area }: Event, { nowMs }: Context): Draft[] {
  if (area.case === "coordination") return afterCoordination(state, area.value, nowMs);
  if (area.case !== "jobs") return [];
  const { jobId, kind } = area.value;
  if (kind.case === "runLeased") return openFor(state, jobId, kind.value);
  if (kind.case !== "podExited" && kind.case !== "runEnded") return [];
  const coordinator = state.coordinators.get(kind.value.runId);
  if (!coordinator) return [];
  return kind.case === "podExited" ? afterExit(coordinator, kind.value) : afterRun(coordinator, kind.value);
}
