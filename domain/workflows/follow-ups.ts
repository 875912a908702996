import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { Context, Draft } from "../decision.js";
import type { FailedDependencies } from "../jobs/admission.js";
import { STEP_BULK } from "../jobs/bulk.js";
import { settle } from "../jobs/settle.js";
import { admitStaged } from "../jobs/staging.js";
import { rerouteRetried } from "./federation/routing.js";
import { coordinate } from "./jax-gangs.js";
import { setSuspectsAside } from "./outages.js";
import { endReservations } from "./reserving/endings.js";
import { provision } from "./reserving/provision.js";
import { schedule } from "./scheduling/schedule.js";
import type { State } from "./state.js";

/**
 * What must follow an event, in the same batch. It sees the state after all of the command's
 * events and the reactions so far, so it must check that its cause still holds.
 */
export type Reaction = (state: State, event: Event, context: Context) => readonly Draft[];

/**
 * Work that the state calls for, done before each batch. Each group of events is applied before the
 * chore goes on. The engine may drop it between groups, and then starts it afresh. An empty group
 * offers a pause, so only a chore that remembers how far it has come may yield one.
 */
export type Chore = (state: State, context: ChoreContext) => Iterable<readonly Draft[]>;

export interface ChoreContext extends Context {
  /** The jobs in `returning` are being retried. Without this, no job is known to have failed. */
  failedDependencies?(returning?: ReadonlySet<string>): FailedDependencies;
}

const settleJob: Reaction = ({ jobs }, { area }) => {
  if (area.case !== "jobs") return [];
  const { jobId, kind } = area.value;
  // One report may bring a pod's start and its exit. The reactions to the exit still need the run.
  const job = kind.case !== "podAccepted" && kind.case !== "podStarted" && jobs.byId.get(jobId);
  return job ? settle(job) : [];
};

const settleDoomed: Chore = function* ({ jobs }) {
  for (const job of jobs.doomed) {
    const events = settle(job);
    if (events.length > 0) yield events;
  }
};

const admitAccepted: Chore = function* ({ jobs }, context) {
  const { failedDependencies = () => () => [] } = context;
  while (jobs.staged.size > 0) {
    const events = admitStaged(jobs, context, failedDependencies, STEP_BULK.admitting);
    if (events.length === 0) return;
    yield events;
  }
};

/** A coordinator comes first, since it must hear of a rank's exit before the end of its run ends it. */
export const REACTIONS: readonly Reaction[] = [
  coordinate,
  setSuspectsAside,
  settleJob,
  endReservations,
  rerouteRetried,
];

const unlessHeld =
  (chore: Chore): Chore =>
  (state, context) =>
    state.restore.heldAt ? [] : chore(state, context);

export const CHORES: readonly Chore[] = [
  admitAccepted,
  settleDoomed,
  unlessHeld(provision),
  unlessHeld(schedule),
];
