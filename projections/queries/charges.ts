// What queues are charged for: their reservations, and the pods that run outside any.

import { add, type Resources, type Tally, times } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import type { Views } from "../views.js";
import { type Allocation, allocationsAt, allocationsDuring, requestsReader } from "./allocations.js";
import { NOW } from "./now.js";

/** A grant, as if it were one pod on no node. */
interface Hold extends Allocation {
  readonly fullName: string;
  readonly nodes: string;
}

function holdsDuring(views: Views, start: number, end: number): Hold[] {
  return views.all(
    `SELECT 0 AS job, 0 AS pod, '' AS node, 0 AS reserved, id, full_name AS fullName, queue, owner, cluster, nodes,
       requests, from_position AS fromPosition, from_ms AS fromMs, to_ms AS toMs
     FROM reservation_holds CROSS JOIN reservations ON id = reservation
     WHERE (to_position IS NULL OR to_position > ?) AND +from_position <= ?`,
    start,
    end,
  );
}

const isCharged = ({ reserved }: Allocation): boolean => !reserved;

/** By queue. */
export function chargesAt(views: Views, at: number): Map<string, Resources> {
  type Charge = Pick<Allocation, "queue" | "requests"> & { readonly pods?: number };
  const running: Charge[] =
    at === NOW ? views.all("SELECT * FROM queue_pods") : allocationsAt(views, at).filter(isCharged);
  const charges: Charge[] = [...running, ...holdsDuring(views, at, at)];
  const read = requestsReader();
  const totals = new Map<string, Tally>();
  for (const { queue, requests, pods = 1 } of charges) {
    const total = totals.get(queue) ?? new Map();
    add(total, times(read(requests), pods));
    totals.set(queue, total);
  }
  return totals;
}

export function* chargesDuring(views: Views, start: number, end: number): Generator<Allocation[]> {
  yield holdsDuring(views, start, end);
  for (const page of allocationsDuring(views, start, end)) yield page.filter(isCharged);
}

/** The full name of the reservation that held each node, by the node's key. */
export function reservedNodes(views: Views, at: number): Map<string, string> {
  return new Map(
    holdsDuring(views, at, at).flatMap(({ cluster, nodes, fullName }) =>
      (JSON.parse(nodes) as string[]).map((name) => [nodeKey({ cluster, name }), fullName] as const),
    ),
  );
}
