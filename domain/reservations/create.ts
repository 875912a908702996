import { type Duration, type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type ReservationSpec, ReservationVerb } from "../../gen/muster/v1/reservation_pb.js";
import type { CreateReservationRequest } from "../../gen/muster/v1/reservation_service_pb.js";
import { RESERVE, requirePrivilege, requireVerb } from "../access/permissions.js";
import type { Capacity } from "../capacity/state.js";
import type { Context } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkedMs, checkReservationSpec } from "./check-spec.js";
import { fullNameOf, type QueueNamed } from "./names.js";
import type { Opening } from "./operation.js";
import { isEnding, isLive, sliceNames } from "./reservation.js";
import type { Reservations } from "./state.js";

const MAX_RESERVATIONS = 10_000;

/** All that a command on reservations looks at. */
export interface Scope {
  readonly reservations: Reservations;
  readonly capacity: Capacity;
  readonly queueNamed: QueueNamed;
  readonly defaultQueue: string;
}

export type Creation = Pick<CreateReservationRequest, "spec" | "startAfter" | "startWithin">;

function onlyClusterWith({ nodes }: Capacity, accelerator: string): string {
  if (accelerator === "") throw invalid("spec.accelerator", "is required");
  const hosts = [...nodes.values()].filter(({ spec }) => spec.accelerator === accelerator);
  const [only, ...others] = new Set(hosts.map(({ cluster }) => cluster));
  if (only !== undefined && others.length === 0) return only;
  if (only) {
    const clusters = [only, ...others].join(", ");
    throw invalid("spec.cluster", `name the cluster, since ${clusters} each have ${quoted(accelerator)}`);
  }
  const types = [...new Set([...nodes.values()].flatMap(({ spec }) => spec.accelerator || []))];
  const problem = `no agent offers ${quoted(accelerator)} now (on offer: ${types.join(", ") || "nothing"})`;
  throw invalid("spec.accelerator", `${problem}. To wait for one, name its cluster`);
}

function withDefaults(
  scope: Scope,
  context: Context,
  { spec, startAfter, startWithin }: Creation,
): ReservationSpec {
  if (!spec) throw invalid("spec", "is required");
  const timeOf = (time: Timestamp | undefined, from: Duration | undefined, path: string) => {
    if (time && from) throw invalid(path, "cannot be given both as a time and as a duration");
    return from ? timestampFromMs(context.nowMs + checkedMs(from, path)) : time;
  };
  const name = spec.name || context.newId();
  const queue = spec.queue || (scope.queueNamed(spec.project)?.name ?? scope.defaultQueue);
  return {
    ...spec,
    name,
    queue,
    project: spec.project || queue,
    cluster: spec.cluster || onlyClusterWith(scope.capacity, spec.accelerator),
    sliceCount: spec.sliceCount || 1,
    sliceName: spec.sliceName || name,
    startAfterTime: timeOf(spec.startAfterTime, startAfter, "startAfter"),
    startByTime: timeOf(spec.startByTime, startWithin, "startWithin"),
  };
}

function checkUnused({ byName }: Reservations, spec: ReservationSpec): void {
  const where = `project ${quoted(spec.project)} and cluster ${quoted(spec.cluster)}`;
  if (byName.has(fullNameOf(spec)))
    throw new Refusal("already-exists", `${quoted(spec.name)} already exists in ${where}`, "spec.name");
  if (byName.size >= MAX_RESERVATIONS)
    throw new Refusal(
      "exhausted",
      `there are ${MAX_RESERVATIONS} reservations; delete those that have ended`,
    );
  const wanted = new Set(sliceNames(spec));
  for (const { reservation } of byName.values()) {
    const other = reservation.spec;
    if (other.project !== spec.project || other.cluster !== spec.cluster) continue;
    if (!isLive(reservation) && !isEnding(reservation)) continue;
    const taken = sliceNames(other).find((name) => wanted.has(name));
    if (taken === undefined) continue;
    const problem = `${quoted(taken)} is used by reservation ${quoted(other.name)} in ${where}`;
    throw new Refusal("already-exists", problem, "spec.sliceName");
  }
}

export function createReservation(scope: Scope, context: Context, creation: Creation): Opening {
  const spec = withDefaults(scope, context, creation);
  checkReservationSpec(spec);
  const queue = scope.queueNamed(spec.queue);
  if (!queue) throw new Refusal("not-found", `queue ${quoted(spec.queue)} does not exist`, "spec.queue");
  requireVerb(context.caller, queue, "submit");
  requirePrivilege(context.caller, queue, RESERVE, "make a reservation");
  checkUnused(scope.reservations, spec);
  const { user, role } = context.caller;
  return {
    reservation: { id: context.newId(), fullName: fullNameOf(spec) },
    verb: ReservationVerb.CREATE,
    kind: { case: "reservationRequested", value: { spec, owner: user, byAdmin: role === "admin" } },
  };
}
