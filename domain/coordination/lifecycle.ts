import { createHash } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type CoordinatorConfig,
  type CoordinatorCreatedSchema,
  type CoordinatorPort,
  CoordinatorState,
  type TaskError,
  Trouble,
} from "../../gen/muster/v1/coordination_pb.js";
import { type Context, type Decision, type Draft, record } from "../decision.js";
import { Refusal } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { blamesFor } from "./blame.js";
import { completeConfig } from "./config.js";
import { blameOn, coordinationEvent, keyOf, Status, taskError } from "./events.js";
import { failRound } from "./rounds.js";
import type { Coordinator, Coordinators } from "./state.js";

/** Of those made by hand, each of which may hold a port and a store of keys. */
export const MAX_COORDINATORS_PER_USER = 100;

export function creation(id: string, fields: MessageInitShape<typeof CoordinatorCreatedSchema>): Draft {
  const incarnation = createHash("sha256").update(id).digest().readBigUInt64BE() | 1n;
  return coordinationEvent(id, { case: "coordinatorCreated", value: { ...fields, incarnation } });
}

/** Gives the new coordinator's id. */
export function createCoordinator(
  coordinators: Coordinators,
  { caller, newId }: Context,
  given: CoordinatorConfig,
  port?: CoordinatorPort,
): Decision<string> {
  const config = completeConfig(given);
  const own = [...coordinators.values()].filter(({ owner, run }) => owner === caller.user && !run);
  if (own.length >= MAX_COORDINATORS_PER_USER) {
    throw new Refusal("exhausted", `you have ${own.length} coordinators, which is the limit; delete some`);
  }
  const id = newId();
  return { events: [creation(id, { config, owner: caller.user, port })], result: id };
}

function failOpenRounds(coordinator: Coordinator, error: TaskError): Draft[] {
  return [...coordinator.barriers.values()].map((barrier) =>
    failRound(coordinator, barrier, error, blamesFor(coordinator, barrier)),
  );
}

function ended({ id }: Coordinator, state: CoordinatorState, error?: TaskError): Draft {
  return coordinationEvent(id, { case: "coordinatorEnded", value: { state, error } }, keyOf.end(id));
}

/** Ends a coordinator as its tasks left it. `stop` is the reason when it is ended early. */
export function endCoordinator(coordinator: Coordinator, stop?: string): Draft[] {
  const { failure, tally, tasks } = coordinator;
  const wasStopped = failure ? failure.blame.trouble === Trouble.STOPPED : stop !== undefined;
  const error =
    failure?.error ??
    (stop === undefined ? tasks.find((task) => task.error)?.error : taskError(Status.ABORTED, stop));
  const ownState = failure || tally.failed > 0 ? CoordinatorState.FAILED : CoordinatorState.FINISHED;
  return [
    ...failOpenRounds(coordinator, error ?? taskError(Status.CANCELLED, "the coordinator has finished")),
    ended(coordinator, wasStopped ? CoordinatorState.STOPPED : ownState, error),
  ];
}

function requireLive(coordinators: Coordinators, id: string): Coordinator {
  const coordinator = coordinators.get(id);
  if (coordinator) return coordinator;
  throw new Refusal("wrong-state", `coordinator ${id} has already ended`);
}

export function failCoordinator(
  coordinators: Coordinators,
  { caller }: Context,
  id: string,
  reason: string,
): Decision<void> {
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  const coordinator = requireLive(coordinators, id);
  if (coordinator.failure) return record(coordinator.run ? [] : endCoordinator(coordinator));
  const message = `${caller.user} failed the coordinator${reason && `: ${reason}`}`;
  const error = taskError(Status.ABORTED, message);
  const blame = blameOn(Trouble.FAILED_BY_USER, [], message);
  return record([
    coordinationEvent(id, { case: "errorPropagated", value: { error, blame, failsAll: true } }),
    ...failOpenRounds(coordinator, error),
    ...(coordinator.run ? [] : [ended(coordinator, CoordinatorState.FAILED, error)]),
  ]);
}

export function deleteCoordinator(
  coordinators: Coordinators,
  { caller }: Context,
  id: string,
): Decision<void> {
  const coordinator = requireLive(coordinators, id);
  if (coordinator.run) {
    const advice = `it ends with its run; cancel job ${coordinator.run.jobId}, or fail the coordinator`;
    throw new Refusal("wrong-state", `coordinator ${id} cannot be deleted: ${advice}`);
  }
  return record(endCoordinator(coordinator, `${caller.user} deleted the coordinator`));
}
