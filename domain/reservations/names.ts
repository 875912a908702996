import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { ReservationSpec } from "../../gen/muster/v1/reservation_pb.js";
import type { Caller } from "../access/caller.js";
import { isAllowed, requireVerb, type Verb } from "../access/permissions.js";
import { quoted, Refusal } from "../refusal.js";
import type { Reserved } from "./reservation.js";

/** A queue's settings, if it exists. */
export type QueueNamed = (name: string) => Queue | undefined;

const MAX_NAMED = 5;

export function fullNameOf(spec: Pick<ReservationSpec, "project" | "cluster" | "name">): string {
  return `${spec.project}/${spec.cluster}/${spec.name}`;
}

/** The one that `name` means to the caller, who must own it or have the verb in its queue. */
export function chooseReservation(
  all: readonly Reserved[],
  name: string,
  caller: Caller,
  queueNamed: QueueNamed,
  verb: Verb,
): Reserved {
  const named = all.filter(({ fullName, spec }) => name === fullName || name === spec.name);
  const own = named.filter(({ owner }) => owner === caller.user);
  const allowed = named.filter(({ spec }) => isAllowed(caller, queueNamed(spec.queue), verb));
  const choices = [own, allowed].find(({ length }) => length > 0) ?? named.slice(0, 1);
  const [chosen] = choices;
  if (!chosen) throw new Refusal("not-found", `reservation ${quoted(name)} does not exist`);
  if (choices.length > 1) {
    const names = choices.slice(0, MAX_NAMED).map(({ fullName }) => fullName);
    throw new Refusal(
      "invalid",
      `${quoted(name)} names several reservations; write one of ${names.join(", ")}`,
    );
  }
  requireVerb(caller, queueNamed(chosen.spec.queue), verb, chosen.owner);
  return chosen;
}
