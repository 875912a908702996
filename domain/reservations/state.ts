import { type Capacity, type Node, nodeKey } from "../capacity/state.js";
import { hostsOf, type Reserved } from "./reservation.js";

/** A reservation, and what only the writer needs to know of it. */
export interface Booking {
  reservation: Reserved;
  /** Its time to start has come. */
  due: boolean;
  /** Its hosts have been sent the script since it was granted or last reset. */
  started: boolean;
  /** While only some have been: the index of the first that has not. */
  nextHost?: number;
}

/** Every reservation that has not been deleted. */
export interface Reservations {
  /** By full name, oldest first. */
  readonly byName: Map<string, Booking>;
  /** By the id of each job that runs a startup script. */
  readonly byHostJob: Map<string, Booking>;
}

export function createReservations(): Reservations {
  return { byName: new Map(), byHostJob: new Map() };
}

/**
 * Follows the full name in `Node.reservation` unless the reservation is active. No job can ask for
 * such a name, so none is placed on the node.
 */
export const CLOSED = " (closed)";

export function holderOf({ byName }: Reservations, { reservation }: Node): Booking | undefined {
  return byName.get(reservation.endsWith(CLOSED) ? reservation.slice(0, -CLOSED.length) : reservation);
}

/** Every batch asks while a reservation starts or ends, and the answer holds until the roster changes. */
const lastHeld = new WeakMap<Reserved, { capacity: Capacity; roster: number; nodes: readonly Node[] }>();

/** Its hosts, less any that have left. */
export function heldNodes(capacity: Capacity, reservation: Reserved): readonly Node[] {
  const known = lastHeld.get(reservation);
  if (known?.capacity === capacity && known.roster === capacity.roster) return known.nodes;
  const { fullName, spec } = reservation;
  const marks = [fullName, fullName + CLOSED];
  const nodes: Node[] = [];
  for (const host of hostsOf(reservation)) {
    const node = capacity.nodes.get(nodeKey({ cluster: spec.cluster, name: host.node }));
    if (node && marks.includes(node.reservation)) nodes.push(node);
  }
  lastHeld.set(reservation, { capacity, roster: capacity.roster, nodes });
  return nodes;
}
