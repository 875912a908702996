import type { TfDataSource } from "../../gen/muster/v1/tf_data_pb.js";
import { type Decision, type Draft, record } from "../decision.js";
import { invalid, Refusal } from "../refusal.js";
import { plural } from "../text.js";
import { tfDataEvent } from "./events.js";
import { earlierIndex, type RelayCall, relayOf } from "./relay-calls.js";
import { type Iteration, type Pool, type Provider, type Run, requireRoom } from "./state.js";
import { type Failures, failing } from "./tasks.js";

export interface SplitRequest {
  readonly iterationId: number;
  readonly provider: number;
  readonly repetition: number;
}

/** Calls with one request, which are decided together. */
export type Callers =
  | { readonly relayed: readonly RelayCall[] }
  /** On the server's own port, which has sent the runs up to `sentThrough`. */
  | { readonly count: number; readonly sentThrough: number };

/** A number or a file's path, or undefined at the end of a repetition. */
export type Split = bigint | string | undefined;

export interface Answers {
  /** One for each call. */
  readonly splits: readonly Split[];
  /** The number of the last of the server's own runs, with these. */
  readonly lastRun: number;
}

export function splitAt(
  { start, step, snapshotPath, chunks }: TfDataSource,
  index: number | undefined,
): Split {
  if (index === undefined) return undefined;
  return snapshotPath ? `${snapshotPath}/chunks/${chunks[index]}` : start + BigInt(index) * step;
}

function requireProvider(pool: Pool, { iterationId, provider }: SplitRequest): [Iteration, Provider] {
  const iteration = pool.iterations.get(iterationId);
  if (!iteration) throw new Refusal("not-found", `there is no running iteration ${iterationId}`);
  const { providers } = iteration;
  if (providers[provider]) return [iteration, providers[provider]];
  if (providers.length === 0)
    throw new Refusal(
      "wrong-state",
      `iteration ${iterationId} is not sharded dynamically, so it has no splits`,
    );
  throw invalid(
    "split_provider_index",
    `is ${provider}, but the dataset has ${plural(providers.length, "source")}`,
  );
}

/** The runs that answer so many calls, those that were taken back first, and whether the calls find the end. */
function runsFor(state: Provider, repetition: number, wanted: number) {
  const runs: (Run & { readonly again: boolean })[] = [];
  let left = wanted;
  const take = (index: number, available: number, again: boolean): void => {
    const count = Math.min(left, available);
    if (count > 0) runs.push({ repetition, index, count, again });
    left -= count;
  };
  for (const spare of state.spare) if (spare.repetition === repetition) take(spare.index, spare.count, true);
  if (repetition < state.repetition) return { runs, exhausts: false };
  // A later repetition starts afresh: the longer input of a repeated zip never reaches its end.
  const index = repetition === state.repetition ? state.position : 0;
  take(index, Number(state.source.count ?? Number.POSITIVE_INFINITY) - index, false);
  return { runs, exhausts: left > 0 };
}

/** Without the repeats of its last entry. */
function unrepeated<Entry>(list: Entry[]): Entry[] {
  return list.slice(0, list.findLastIndex((entry) => entry !== list.at(-1)) + 2);
}

/** Gives the fields that say who got each run's splits. It must be given the runs' calls in order. */
function relayFields(iteration: Iteration) {
  const met = new Map<string, { readonly number: number; lastCall: number }>();
  let relayCount = iteration.relays.length;
  return (calls: readonly RelayCall[]) => {
    const fields = { newRelays: [] as string[], relays: [] as number[], callSteps: [] as bigint[] };
    for (const { relay: name, call } of calls) {
      const relay = met.get(name) ?? {
        number: iteration.relayNumbers.get(name) ?? relayCount,
        lastCall: relayOf(iteration, name)?.calls.at(-1) ?? 0,
      };
      if (relay.number === relayCount) {
        requireRoom({ size: relayCount++ }, "relays of this iteration");
        fields.newRelays.push(name);
      }
      fields.relays.push(relay.number);
      fields.callSteps.push(BigInt(call - relay.lastCall));
      relay.lastCall = call;
      met.set(name, relay);
    }
    return { ...fields, relays: unrepeated(fields.relays), callSteps: unrepeated(fields.callSteps) };
  };
}

/** No call may be among the callers twice. */
export function nextSplits(pool: Pool, request: SplitRequest, callers: Callers): Decision<Answers> {
  const [iteration, state] = requireProvider(pool, request);
  const isRelayed = "relayed" in callers;
  const indexes = isRelayed
    ? callers.relayed.map((call) => earlierIndex(iteration, call))
    : Array<number | undefined>(callers.count).fill(undefined);
  const unanswered = [...indexes.keys()].filter((place) => indexes[place] === undefined);
  const { runs, exhausts } = runsFor(state, request.repetition, iteration.finished ? 0 : unanswered.length);

  const ids = {
    iterationId: BigInt(iteration.id),
    provider: request.provider,
    repetition: BigInt(request.repetition),
  };
  const fieldsOf = relayFields(iteration);
  const events = runs.map(({ index, count, again }) => {
    const places = unanswered.splice(0, count);
    for (const [offset, place] of places.entries()) indexes[place] = index + offset;
    const route = isRelayed
      ? fieldsOf(places.flatMap((place) => callers.relayed[place] ?? []))
      : { sentThrough: BigInt(callers.sentThrough) };
    return tfDataEvent(pool, "tfDataSplitsIssued", { ...ids, index: BigInt(index), count, again, ...route });
  });
  if (exhausts) events.push(tfDataEvent(pool, "tfDataSplitsExhausted", ids));
  const splits = indexes.map((index) => splitAt(state.source, index));
  return { events, result: { splits, lastRun: pool.ids.lastRun + (isRelayed ? 0 : runs.length) } };
}

/** How far a writer had got in sending its own port's runs. */
export interface Sent {
  readonly through: number;
  /** The term of which it is certain that no later run was sent, even in part. */
  readonly exactIn?: number | undefined;
}

/** For a new writer. A run that was never sent is taken back, and one that may have been fails its iteration. */
export function recoverSplits(pool: Pool, { through, exactIn }: Sent, allowLoss: boolean): Decision<void> {
  const failures: Failures = new Map();
  const events: Draft[] = [];
  for (const iteration of pool.iterations.values()) {
    if (iteration.unsettled.length === 0) continue;
    const unsent = iteration.unsettled.filter(({ number }) => number > through);
    const isExact = unsent.every(({ term }) => term === exactIn);
    events.push(settled(pool, iteration, isExact ? through : pool.ids.lastRun));
    if (isExact || iteration.finished) continue;
    const splits = plural(
      unsent.reduce((sum, { count }) => sum + count, 0),
      "split",
    );
    failures.set(
      iteration,
      `the server stopped while it sent ${splits}, which may be lost; behind "muster relay" none is`,
    );
  }
  return record([...events, ...failing(pool, failures, { allowLoss })]);
}

/** Says in the log which runs have been sent, for a next writer on another machine. */
export function confirmSplits(pool: Pool, sentThrough: number): Decision<void> {
  return record(
    [...pool.iterations.values()]
      .filter(({ unsettled }) => (unsettled.at(-1)?.number ?? Number.POSITIVE_INFINITY) <= sentThrough)
      .map((iteration) => settled(pool, iteration, sentThrough)),
  );
}

function settled(pool: Pool, { id }: Iteration, sentThrough: number): Draft {
  return tfDataEvent(pool, "tfDataSplitsSettled", {
    iterationId: BigInt(id),
    sentThrough: BigInt(sentThrough),
  });
}
