import type { Output } from "../../../../gen/muster/v1/job_service_pb.js";
import { covered } from "../../../client/output.js";
import { QUERY_TIMEOUT_MS } from "../live.js";
import { api } from "../session.js";

/** How long a reader holds one of the browser's few connections. */
export const TURN_MS = 1_000;
/** An agent sends a page that is smaller than this only when it has no more. */
const FULL_PAGE = { bytes: 2 ** 16, pieces: 128 };

export interface Source {
  readonly jobId: string;
  readonly attempt: number;
  readonly pod: number;
}

/** Reads a pod's output in short calls, each from where the last one ended or broke. */
export class OutputReader {
  /** The last turn reached what was then the end. */
  isAtEnd = false;
  /** The node has lost the output, and the last lines that the log keeps have been given in its place. */
  isLost = false;
  readonly #cursors: Record<number, bigint> = {};

  constructor(
    private readonly source: Source,
    private tailLines?: number,
  ) {}

  /** Hands over whole pages, until there is no more, the turn is over or `take` gives false. */
  async turn(signal: AbortSignal, take: (page: Output[]) => boolean | Promise<boolean>): Promise<void> {
    const call = new AbortController();
    const abort = (): void => call.abort();
    signal.addEventListener("abort", abort);
    const untilMs = performance.now() + TURN_MS;
    const outputs = api.jobs.readOutput(
      { ...this.source, cursors: { ...this.#cursors }, tailLines: this.tailLines },
      { signal: call.signal, timeoutMs: QUERY_TIMEOUT_MS },
    );
    try {
      let page: Output[] = [];
      for await (const piece of covered(outputs, this.#cursors)) {
        page.push(piece);
        if (piece.cursor === 0n) continue;
        const bytes = page.reduce((sum, { data }) => sum + data.length, 0);
        this.isAtEnd = bytes < FULL_PAGE.bytes && page.length < FULL_PAGE.pieces;
        if (!(await take(page)) || performance.now() > untilMs) return;
        page = [];
      }
      this.isAtEnd = true;
      this.isLost = page.some(({ data }) => data.length > 0);
      this.tailLines = undefined;
      if (page.length > 0) await take(page);
    } finally {
      signal.removeEventListener("abort", abort);
      abort();
    }
  }
}
