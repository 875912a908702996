import { parentPort } from "node:worker_threads";
import { Refusal } from "../../domain/refusal.js";

export interface Task {
  readonly module: string;
  readonly name: string;
  readonly args: readonly unknown[];
}

export type Outcome = { readonly result: unknown } | Pick<Refusal, "code" | "problem" | "path">;

/** Smaller buffers may be Node's shared pool, which cannot be moved. */
const MOVED_BYTES = 2 ** 20;

/** The result, if it is bytes, or else those of its fields that are, move without a copy. */
function buffersIn(result: unknown): ArrayBuffer[] {
  const values = result instanceof Uint8Array ? [result] : Object.values(result ?? {});
  return values.flatMap((each) =>
    each instanceof Uint8Array && each.length >= MOVED_BYTES ? (each.buffer as ArrayBuffer) : [],
  );
}

parentPort?.on("message", async ({ module, name, args }: Task) => {
  const answer = (outcome: Outcome, moved?: ArrayBuffer[]): void => parentPort?.postMessage(outcome, moved);
  try {
    const result = await (await import(module))[name](...args);
    answer({ result }, buffersIn(result));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    answer({ code: error.code, problem: error.problem, path: error.path });
  }
});
