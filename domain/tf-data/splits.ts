import type { TfDataSource } from "../../gen/muster/v1/tf_data_pb.js";
import type { Context, Decision } from "../decision.js";
import { invalid, Refusal } from "../refusal.js";
import { plural } from "../text.js";
import { tfDataEvent } from "./events.js";
import type { Pool } from "./state.js";

export interface SplitRequest {
  readonly iterationId: number;
  readonly provider: number;
  readonly repetition: number;
  /** Set by a relay, which may send the call again and then gets the same split. */
  readonly retryKey?: string | undefined;
}

/** A number or a file's path, or undefined at the end of a repetition. */
export type Split = bigint | string | undefined;

const NONE_LEFT: Decision<Split> = { events: [], result: undefined };

export function splitAt({ start, step, snapshotPath, chunks }: TfDataSource, index: bigint): Split {
  return snapshotPath ? `${snapshotPath}/chunks/${chunks[Number(index)]}` : start + index * step;
}

export function nextSplit(pool: Pool, context: Context, request: SplitRequest): Decision<Split> {
  const iteration = pool.iterations.get(request.iterationId);
  if (!iteration) throw new Refusal("not-found", `there is no running iteration ${request.iterationId}`);
  const { providers } = iteration;
  const { provider, retryKey } = request;
  const state = providers[provider];
  if (providers.length === 0) {
    throw new Refusal(
      "wrong-state",
      `iteration ${iteration.id} is not sharded dynamically, so it has no splits`,
    );
  }
  if (!state) {
    throw invalid(
      "split_provider_index",
      `is ${provider}, but the dataset has ${plural(providers.length, "source")}`,
    );
  }
  const earlier = retryKey ? context.earlier(retryKey)?.area.value?.kind : undefined;
  if (earlier?.case === "tfDataSplitIssued")
    return { events: [], result: splitAt(state.source, earlier.value.index) };
  if (iteration.finished || request.repetition < state.repetition) return NONE_LEFT;

  // A later repetition starts afresh: the longer input of a repeated zip never reaches its end.
  const index = BigInt(request.repetition === state.repetition ? state.position : 0);
  const [iterationId, repetition] = [BigInt(iteration.id), BigInt(request.repetition)];
  if (index === state.source.count) {
    const event = tfDataEvent(pool, "tfDataSplitsExhausted", { iterationId, provider, repetition });
    return { events: [event], result: undefined };
  }
  const event = tfDataEvent(pool, "tfDataSplitIssued", { iterationId, provider, repetition, index });
  if (retryKey) event.retryKey = retryKey;
  return { events: [event], result: splitAt(state.source, index) };
}
