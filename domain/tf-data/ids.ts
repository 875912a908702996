// Workers and trainers can outlive a log that is wiped or restored, so no id starts from 1.
import type { Context } from "../decision.js";
import type { Pool, Worker } from "./state.js";

/** Workers cut a larger one short when they report on it. */
export const MAX_TASK_ID = 2 ** 31 - 1;
const MAX_TASK_ID_JUMP = 2 ** 20;

/** For a dataset, job, iteration or client. It is never behind the clock. */
export function nextId({ ids }: Pool, { nowMs }: Context): number {
  return Math.max(ids.last + 1, nowMs);
}

/** FNV-1a, cut to a positive number that JavaScript holds exactly. */
function hashOf(text: string): number {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return Number(BigInt.asUintN(48, hash ^ (hash >> 48n))) + 1;
}

/** The same after any restart, of the worker or the server. */
export function workerId(address: string): bigint {
  return BigInt(hashOf(address));
}

/**
 * Gives the ids for one decision's tasks. They are too short to come from the clock, so a new log starts
 * them at random, each new writer skips some at random, and none is one that its worker is known to hold.
 */
export function taskIds({ ids, tasks }: Pool, context: Context): (worker: Worker) => number {
  let id: number | undefined;
  const jump = (): number => hashOf(context.newId()) % (ids.lastTask === 0 ? MAX_TASK_ID : MAX_TASK_ID_JUMP);
  return (worker) => {
    id ??= ids.lastTask + (ids.taskInTerm ? 0 : jump());
    do id = (id % MAX_TASK_ID) + 1;
    while (tasks.has(id) || worker.foreignTaskIds.has(id));
    return id;
  };
}
