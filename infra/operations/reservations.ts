import { createHash } from "node:crypto";
import { type DescMessage, type MessageShape, toJson } from "@bufbuild/protobuf";
import type { Caller } from "../../domain/access/caller.js";
import { requireVerb, type Verb } from "../../domain/access/permissions.js";
import type { Context } from "../../domain/decision.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import type { Scope } from "../../domain/reservations/create.js";
import { chooseReservation } from "../../domain/reservations/names.js";
import { type Opening, operate, type Retry } from "../../domain/reservations/operation.js";
import type { Reserved } from "../../domain/reservations/reservation.js";
import { scopeOf } from "../../domain/workflows/reserving/scope.js";
import { findQueue } from "../../projections/queries/queues.js";
import {
  findOperation,
  listReservations,
  type Operation,
  type ReservationFilter,
  readReservation,
  reservationsNamed,
} from "../../projections/queries/reservations.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import type { Cursor } from "./paging.js";
import { visibleTo } from "./visibility.js";

/** Long polls end on the server, before clients and proxies give up on them. */
const LONGEST_WAIT_MS = 20_000;

/** Clients send a map's entries in any order. */
function withSortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function retryOf<Desc extends DescMessage>(
  schema: Desc,
  request: MessageShape<Desc> & { requestId?: string },
): Retry {
  const { requestId = "" } = request;
  if (requestId === "") return { requestId, digest: "" };
  const text = JSON.stringify([schema.typeName, toJson(schema, request)], withSortedKeys);
  return { requestId, digest: createHash("sha256").update(text).digest("hex") };
}

export function requireOperation(views: Views, caller: Caller, id: string, verb: Verb): Operation {
  const operation = findOperation(views, id);
  if (!operation) throw new Refusal("not-found", `operation ${quoted(id)} does not exist`);
  const { spec, owner } = operation.reservation;
  requireVerb(caller, findQueue(views, spec.queue), verb, owner);
  return operation;
}

export async function startOperation(
  { engine, query }: Core,
  caller: Caller,
  retry: Retry,
  open: (scope: Scope, context: Context) => Opening,
): Promise<Operation> {
  const id = await engine.execute(caller, (state, context) =>
    operate(context, retry, () => open(scopeOf(state), context)),
  );
  return query((views) => findOperation(views, id, true) as Operation);
}

/** Calls `read` until the operation is done or the time is up, and gives its last answer. */
export async function awaitOperation(
  core: Core,
  read: (views: Views) => Operation,
  signal: AbortSignal,
  timeoutMs = LONGEST_WAIT_MS,
): Promise<Operation> {
  const look = (views: Views) => ({ operation: read(views), position: views.position() });
  const timeout = new AbortController();
  const stop = (): void => timeout.abort();
  const timer = setTimeout(stop, Math.min(timeoutMs, LONGEST_WAIT_MS));
  signal.addEventListener("abort", stop);
  try {
    let seen = await core.query(look);
    while (!seen.operation.endTime && !timeout.signal.aborted && !signal.aborted) {
      await core.projected.reach(seen.position + 1, timeout.signal).catch((error: unknown) => {
        if (!timeout.signal.aborted) throw error;
      });
      seen = core.views.snapshot(look);
    }
    return seen.operation;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", stop);
  }
}

export function watchableReservation(views: Views, caller: Caller, name: string, at?: number): Reserved {
  const named = reservationsNamed(views, name, at);
  return chooseReservation(named, name, caller, (queue) => findQueue(views, queue), "watch");
}

/** Those that the caller may see, oldest first, for `pageOf`. */
export function* visibleReservations(
  views: Views,
  caller: Caller,
  filter: ReservationFilter,
  from: number,
  at?: number,
): Generator<[Cursor, Reserved]> {
  const rows = listReservations(views, { ...filter, visibleTo: visibleTo(views, caller) }, from, at);
  for (const { id, position } of rows) yield [[position, 0], readReservation(views, id, at)];
}
