// Static sharding needs every worker to have a fixed place in a list that the operator gives.
import { create } from "@bufbuild/protobuf";
import { type TfDataShard, TfDataShardSchema } from "../../gen/muster/v1/tf_data_pb.js";
import { quoted, Refusal } from "../refusal.js";
import type { Pool } from "./state.js";

const ENTRY = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}|%port\w*%))?$/i;

/** `HOST:PORT`, or `HOST:%port%` or `HOST` for any port. */
export function checkWorkerList(list: readonly string[]): void {
  const exact = new Set<string>();
  for (const entry of list) {
    if (!ENTRY.test(entry)) throw new Error(`${quoted(entry)} is not HOST:PORT, HOST:%port% or HOST`);
    if (exact.has(entry.toLowerCase())) throw new Error(`${quoted(entry)} is listed twice`);
    if (/:\d+$/.test(entry)) exact.add(entry.toLowerCase());
  }
}

function fitsAnyPort(entry: string, address: string): boolean {
  const host = (text: string): string => text.replace(/:(\d+|%port\w*%)$/, "");
  return !/:\d+$/.test(entry) && host(entry) === host(address);
}

/** A worker keeps its place for as long as it is known. */
export function shardFor(
  pool: Pool,
  workerList: readonly string[],
  workerAddress: string,
): TfDataShard | undefined {
  const count = workerList.length;
  if (count === 0) return undefined;
  const address = workerAddress.toLowerCase();
  const fits = (index: number, exactly: boolean): boolean => {
    const entry = workerList[index]?.toLowerCase() ?? "";
    return exactly ? entry === address : fitsAnyPort(entry, address);
  };
  const had = pool.workers.get(workerAddress)?.spec.shard;
  if (had?.count === count && (fits(had.index, true) || fits(had.index, false))) return had;

  const taken = new Set<number>();
  for (const { spec } of pool.workers.values()) if (spec.shard?.count === count) taken.add(spec.shard.index);
  const places = [true, false].flatMap((exactly) =>
    [...workerList.keys()].filter((index) => fits(index, exactly)),
  );
  const index = places.find((place) => !taken.has(place));
  if (index !== undefined) return create(TfDataShardSchema, { index, count });
  const problem =
    places.length === 0
      ? "is not in the server's --tf-data-workers"
      : "has no free place in the server's --tf-data-workers; a place is freed when its worker is dropped";
  throw new Refusal("wrong-state", `worker ${quoted(workerAddress)} ${problem}`);
}
