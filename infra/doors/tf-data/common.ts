// What the two protocols' doors share.

import { BinaryWriter } from "@bufbuild/protobuf/wire";
import type { HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { invalid } from "../../../domain/refusal.js";
import type { Rounds } from "../../../domain/tf-data/rounds.js";
import type { Split } from "../../../domain/tf-data/splits.js";
import { DataType } from "../../../gen/tf_data/tensor_pb.js";
import type { Delivery, Dispatcher } from "../../effects/tf-data/dispatcher.js";
import { type Access, callerOf } from "../../rpc/door.js";

const MAX_CONSUMERS = 100_000;

export function countOf(value: bigint, path: string, most = 2 ** 52): number {
  if (value < 0n || value > most) throw invalid(path, `is ${value}; it must be from 0 to ${most}`);
  return Number(value);
}

/** 0 if reads are not coordinated. */
export function consumersOf(count: bigint | undefined): number {
  if (count === undefined) return 0;
  if (count < 1n || count > MAX_CONSUMERS) {
    throw invalid("num_consumers", `is ${count}; it must be from 1 to ${MAX_CONSUMERS}`);
  }
  return Number(count);
}

export function roundsOf({
  currentRound,
  blockedRound,
}: {
  currentRound?: bigint;
  blockedRound?: bigint;
}): Rounds {
  return {
    current: currentRound === undefined ? undefined : countOf(currentRound, "current_round"),
    blocked: blockedRound === undefined ? undefined : countOf(blockedRound, "blocked_round"),
  };
}

export function optionalInt64(value: number | undefined): bigint | undefined {
  return value === undefined ? undefined : BigInt(value);
}

/** A worker that cannot open a task's path asks for the graph with GetDatasetDef. */
export function datasetOf({ graph, graphHash }: Delivery) {
  if (graph) return { case: "datasetDef", value: { graph } } as const;
  return { case: "path", value: `muster://graphs/${graphHash}` } as const;
}

export interface DoorOptions {
  /** A relay gives a call the same request id each time that it sends it. */
  readonly relayed: boolean;
}

export async function getSplit(
  dispatcher: Dispatcher,
  iterationId: bigint,
  request: { repetition: bigint; splitProviderIndex: bigint },
  caller: Caller,
  { relayed }: DoorOptions,
) {
  const split = await dispatcher.nextSplit(
    caller,
    {
      iterationId: Number(iterationId),
      provider: countOf(request.splitProviderIndex, "split_provider_index"),
      repetition: countOf(request.repetition, "repetition"),
    },
    relayed,
  );
  return split === undefined ? { endOfSplits: true } : { split: scalarOf(split) };
}

function scalarOf(split: NonNullable<Split>) {
  if (typeof split === "string") {
    const tensorContent = new BinaryWriter().string(split).finish();
    return { dtype: DataType.DT_STRING, tensorShape: {}, tensorContent };
  }
  const tensorContent = Buffer.allocUnsafe(8);
  tensorContent.writeBigInt64LE(split);
  return { dtype: DataType.DT_INT64, tensorShape: {}, tensorContent };
}

export async function maybeRemoveTask(
  dispatcher: Dispatcher,
  request: { taskId: bigint; consumerIndex: bigint; round: bigint },
  context: HandlerContext,
): Promise<{ removed: boolean }> {
  const vote = {
    taskId: Number(request.taskId),
    consumerIndex: countOf(request.consumerIndex, "consumer_index"),
    round: countOf(request.round, "round"),
  };
  return { removed: await dispatcher.maybeRemoveTask(callerOf(context), vote, context.signal) };
}

/** Who may call is settled before: by reaching the port, or by the relay's token. */
export function accessTo<Method extends string>(service: {
  method: Record<Method, unknown>;
}): Record<Method, Access> {
  return Object.fromEntries(Object.keys(service.method).map((name) => [name, "user-or-agent"])) as Record<
    Method,
    Access
  >;
}
