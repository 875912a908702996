import type { Context, Decision } from "../decision.js";
import { quoted } from "../refusal.js";
import { DONE, type Outcome, outcome, refuse, topicOf } from "./answers.js";
import { coordinationEvent, keyOf, Status } from "./events.js";
import { entryBytes, keysUnder, normalizeKey } from "./key-store.js";
import { type Coordinator, taskOf } from "./state.js";

export const MAX_KEY_LENGTH = 65_536;
export const MAX_KEY_DEPTH = 32;
export const MAX_VALUE_BYTES = 16 * 2 ** 20;
export const MAX_STORE_BYTES = 256 * 2 ** 20;

export type KeyCall = { readonly key: string } & (
  | { readonly kind: "insert"; readonly value: Uint8Array; readonly overwrite: boolean }
  | { readonly kind: "increment"; readonly by: bigint }
  | { readonly kind: "get" | "tryGet" | "list" | "delete" }
);

interface Write {
  readonly key: string;
  readonly value: Uint8Array;
  readonly task: number | undefined;
}

function write({ id, keys }: Coordinator, context: Context, { key, value, task }: Write): Decision<Outcome> {
  const exhausted = (limit: string) =>
    refuse(Status.RESOURCE_EXHAUSTED, `cannot set ${quoted(key)}: ${limit}`);
  if (value.length > MAX_VALUE_BYTES) return exhausted(`a value is limited to ${MAX_VALUE_BYTES} bytes`);
  if (keys.bytes + entryBytes(key, value) - entryBytes(key, keys.values.get(key)?.value) > MAX_STORE_BYTES) {
    return exhausted(`a coordinator's keys and values are limited to ${MAX_STORE_BYTES} bytes; delete some`);
  }
  const set = coordinationEvent(id, { case: "keySet", value: { key, value, task } }, keyOf.call(id, context));
  return outcome({ value }, [set]);
}

function insert(coordinator: Coordinator, context: Context, wanted: Write, overwrite: boolean) {
  const { key, task } = wanted;
  const stored = coordinator.keys.values.get(key);
  // A process that has rejoined repeats its start-up, and would fail on its own old keys.
  const isOwnRelic =
    task !== undefined &&
    stored?.task === task &&
    stored.incarnation !== taskOf(coordinator, task).incarnation;
  if (!stored || overwrite || isOwnRelic) return write(coordinator, context, wanted);
  return refuse(Status.ALREADY_EXISTS, `the key ${quoted(key)} already exists`);
}

function increment(coordinator: Coordinator, context: Context, wanted: Omit<Write, "value">, by: bigint) {
  const stored = coordinator.keys.values.get(wanted.key)?.value;
  const text = stored ? Buffer.from(stored.subarray(0, 64)).toString("latin1") : "0";
  if (!/^\s{0,8}[+-]?\d{1,40}\s{0,8}$/.test(text)) {
    return refuse(Status.FAILED_PRECONDITION, `the value of ${quoted(wanted.key)} is not an integer`);
  }
  const sum = BigInt(text) + by;
  if (BigInt.asIntN(64, sum) !== sum) {
    return refuse(Status.OUT_OF_RANGE, `the value of ${quoted(wanted.key)} would not fit in 64 bits`);
  }
  return write(coordinator, context, { ...wanted, value: new TextEncoder().encode(String(sum)) });
}

function list({ keys }: Coordinator, directory: string): Decision<Outcome> {
  const sorted = keysUnder(keys, directory)
    .map((key) => ({ key, bytes: Buffer.from(key) }))
    .sort((a, b) => a.bytes.compare(b.bytes));
  return outcome({
    entries: sorted.map(({ key }) => ({ key, value: keys.values.get(key)?.value ?? Uint8Array.of() })),
  });
}

/** `task` is the caller, if it is known. */
export function useKey(
  coordinator: Coordinator,
  context: Context,
  call: KeyCall,
  task: number | undefined,
): Decision<Outcome> {
  const { id, keys } = coordinator;
  const key = call.key.length > MAX_KEY_LENGTH ? undefined : normalizeKey(call.key);
  if (key === undefined || key.split("/").length > MAX_KEY_DEPTH) {
    const limits = `${MAX_KEY_LENGTH} characters and ${MAX_KEY_DEPTH} levels`;
    return refuse(Status.INVALID_ARGUMENT, `a key is limited to ${limits}: ${quoted(call.key)}`);
  }
  const value = keys.values.get(key)?.value;
  switch (call.kind) {
    case "insert":
      return insert(coordinator, context, { key, value: call.value, task }, call.overwrite);
    case "increment":
      return increment(coordinator, context, { key, task }, call.by);
    case "get":
      return outcome(value ? { value } : { topic: topicOf.key(key) });
    case "tryGet":
      return value ? outcome({ value }) : refuse(Status.NOT_FOUND, `there is no key ${quoted(key)}`);
    case "list":
      return list(coordinator, key);
    case "delete": {
      const deleted = coordinationEvent(id, { case: "keyDeleted", value: { key } }, keyOf.call(id, context));
      return outcome(DONE, value || keys.directories.has(key) ? [deleted] : []);
    }
  }
}
