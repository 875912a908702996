import { createHash } from "node:crypto";
import { setImmediate as yieldToCalls } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { record } from "../../../domain/decision.js";
import { tfDataEvent } from "../../../domain/tf-data/events.js";
import type { PoolName } from "../../../domain/tf-data/state.js";
import { graphPieceAt, hasGraphPiece } from "../../../projections/queries/tf-data-graphs.js";
import type { Core } from "../../engine/core.js";

/** It leaves room in a batch for the splits that are given out meanwhile. */
const PIECE_BYTES = 768 * 1024;
const PIECES_PER_WAIT = 4;
/** Every worker asks for a graph at the same moment, and each reply is a copy. */
export const MAX_LENT_BYTES = 512 * 2 ** 20;
const MAX_LOAN_MS = 60_000;

export interface StoredGraph {
  readonly graphHash: string;
  readonly graphBytes: number;
}

function* piecesOf(graph: Uint8Array): Generator<{ offset: number; data: Uint8Array }> {
  for (let offset = 0; offset < graph.length; offset += PIECE_BYTES) {
    yield { offset, data: graph.subarray(offset, offset + PIECE_BYTES) };
  }
}

export async function hashGraph(graph: Uint8Array): Promise<string> {
  const hash = createHash("sha256");
  for (const { data } of piecesOf(graph)) {
    hash.update(data);
    await yieldToCalls();
  }
  return hash.digest("hex");
}

/** Puts each graph in the log once, whoever registers it, and reads it back from the read models. */
export class GraphStore {
  readonly #uploads = new Map<string, Promise<void>>();
  #lentBytes = 0;

  constructor(private readonly core: Core) {}

  put(caller: Caller, pool: PoolName, graphHash: string, graph: Uint8Array): Promise<void> {
    const upload =
      this.#uploads.get(graphHash) ??
      this.#upload(caller, pool, graphHash, graph).finally(() => this.#uploads.delete(graphHash));
    this.#uploads.set(graphHash, upload);
    return upload;
  }

  async get({ graphHash, graphBytes }: StoredGraph): Promise<Uint8Array> {
    await this.core.query(() => {});
    const graph = Buffer.allocUnsafe(graphBytes);
    for (let offset = 0; offset < graphBytes; ) {
      const piece = graphPieceAt(this.core.views, graphHash, offset);
      if (!piece?.length) throw new Error(`graph ${graphHash} has no piece at ${offset}`);
      graph.set(piece, offset);
      offset += piece.length;
      if (offset < graphBytes) await yieldToCalls();
    }
    return graph;
  }

  /** As `get`, within a budget of memory that is given back when the signal fires. */
  lend(stored: StoredGraph, signal: AbortSignal): Promise<Uint8Array> {
    signal.throwIfAborted();
    if (this.#lentBytes + stored.graphBytes > MAX_LENT_BYTES) {
      throw new ConnectError(
        "the server is sending large graphs to other workers; try again",
        Code.Unavailable,
      );
    }
    this.#lentBytes += stored.graphBytes;
    const giveBack = (): void => {
      this.#lentBytes -= stored.graphBytes;
      clearTimeout(timer);
      signal.removeEventListener("abort", giveBack);
    };
    const timer = setTimeout(giveBack, MAX_LOAN_MS).unref();
    signal.addEventListener("abort", giveBack);
    return this.get(stored);
  }

  /** Goes on where an upload that was cut short has stopped. */
  async #upload(caller: Caller, pool: PoolName, graphHash: string, graph: Uint8Array): Promise<void> {
    const { engine, query } = this.core;
    const missing = await query((views) =>
      [...piecesOf(graph)].filter(
        ({ offset, data }) => !hasGraphPiece(views, graphHash, offset, data.length),
      ),
    );
    for (const [index, { offset, data }] of missing.entries()) {
      // A copy, since a view would take the whole graph to wherever the event is kept.
      const piece = { graphHash, offset, length: data.length, data: new Uint8Array(data) };
      await engine.execute(caller, () => record([tfDataEvent(pool, "tfDataGraphPieceStored", piece)]));
      // The engine limits the projector's backlog by events, not by bytes.
      if ((index + 1) % PIECES_PER_WAIT === 0) await query(() => {});
    }
  }
}
