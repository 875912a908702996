import { ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import type { Excess } from "../../jobs/limits.js";
import { isEnding, type Reserved } from "../../reservations/reservation.js";
import { poolKey, type Slice } from "../../reservations/slices.js";
import { type Booking, holderOf } from "../../reservations/state.js";
import { limitPassed } from "../scheduling/shares.js";
import type { State } from "../state.js";
import { emptiestFirst, isFree, suitableSlices, totalOf } from "./choice.js";

/** What is to be done with a waiting reservation, or why nothing is. */
export type Verdict =
  | { readonly kind: "grant"; readonly slices: readonly Slice[] }
  | { readonly kind: "early" | "cordoned" | "too-few" }
  | { readonly kind: "behind"; readonly first: Reserved }
  | { readonly kind: "limit"; readonly limit: Excess; readonly slices: readonly Slice[] }
  | { readonly kind: "full"; readonly victims: readonly Reserved[] };

/** The newest spot reservations whose slices would make up what is lacking, or none if they would not. */
function victimsFor(state: State, { spec }: Reserved, suitable: readonly Slice[]): Reserved[] {
  let lacking = spec.sliceCount;
  const gains = new Map<Reserved, number>();
  for (const { hosts } of suitable) {
    const holders = hosts.flatMap((host) => holderOf(state.reservations, host)?.reservation ?? []);
    const staying = holders.find((holder) => !isEnding(holder));
    // A silent slice counts too: after a restart, its agents are about to be heard.
    if (!staying) lacking--;
    else if (staying.spec.spot && !spec.spot) gains.set(staying, (gains.get(staying) ?? 0) + 1);
  }
  const victims: Reserved[] = [];
  for (const [victim, gain] of [...gains].sort(([a], [b]) => (a.id < b.id ? 1 : -1))) {
    if (lacking <= 0) break;
    victims.push(victim);
    lacking -= gain;
  }
  if (lacking > 0) return [];
  // A large one that was taken last may have made a small one needless.
  return victims.toReversed().filter((victim) => {
    const gain = gains.get(victim) ?? 0;
    const isNeeded = lacking + gain > 0;
    if (!isNeeded) lacking += gain;
    return isNeeded;
  });
}

function judge(
  state: State,
  { reservation, due }: Booking,
  first: Reserved | undefined,
  nowMs: number,
): Verdict {
  const { sliceCount, queue: queueName } = reservation.spec;
  const queue = state.jobs.queues.get(queueName);
  if (!due) return { kind: "early" };
  if (!queue || queue.config.cordoned) return { kind: "cordoned" };
  if (first) return { kind: "behind", first };
  const suitable = suitableSlices(state, reservation, nowMs);
  if (suitable.length < sliceCount) return { kind: "too-few" };
  const free = suitable.filter(isFree);
  const fits = free.length >= sliceCount;
  const slices = (fits ? emptiestFirst(state, free) : suitable).slice(0, sliceCount);
  const limit = limitPassed(queue, totalOf(slices), state.capacity.total);
  if (limit) return { kind: "limit", limit, slices };
  return fits
    ? { kind: "grant", slices }
    : { kind: "full", victims: victimsFor(state, reservation, suitable) };
}

/**
 * Judges each waiting reservation, oldest first and spot ones last. One that lacks only free slices
 * holds up those behind it in its pool, so that small ones cannot starve it.
 */
export function* walkLine(state: State, nowMs: number): Generator<[Reserved, Verdict]> {
  const waiting = [...state.reservations.byName.values()]
    .filter(({ reservation }) => reservation.state === ReservationState.WAITING)
    .sort((a, b) => Number(a.reservation.spec.spot) - Number(b.reservation.spec.spot));
  const firsts = new Map<string, Reserved>();
  for (const booking of waiting) {
    const { reservation } = booking;
    const pool = poolKey(reservation.spec.cluster, reservation.spec.accelerator);
    const verdict = judge(state, booking, firsts.get(pool), nowMs);
    if (verdict.kind === "full") firsts.set(pool, reservation);
    yield [reservation, verdict];
  }
}
