import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { quoted } from "../../../domain/refusal.js";
import { readJson, replaceJson } from "../files.js";
import type { Output } from "../process/output.js";
import type { Api } from "./api.js";

/** Kubernetes resumes a log only at a whole second, so this counts the lines already had from that second on. */
interface Position {
  second: number;
  lines: number;
  /** The latest time of those lines, as the kubelet wrote it. Such texts sort as their times do. */
  stamp?: string;
}

export interface Begun {
  readonly name: string;
  readonly running: boolean;
}

const STAMP = /^\d{4}-\d\d-\d\dT\S+ /;
/** A quiet stream cannot be told from a dead one, so it is opened again. */
const STREAM_SILENCE_MS = 300_000;
/** The kubelet ends a stream about a second after its container. */
const STREAM_END_MS = 5_000;

/**
 * Copies a pod's logs to the agent's disk, where they outlast the pod. The kubelet serves only a log's newest
 * file, and only a stream that follows the log goes on from one file to the next.
 */
export class LogCopy {
  readonly #file: string;
  readonly #positions: Map<string, Position>;
  readonly #streams = new Map<string, Promise<unknown>>();
  /** The containers that have been copied since they were last seen running. */
  readonly #copied = new Set<string>();
  readonly #ending = new AbortController();
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly api: Pick<Api, "open">,
    private readonly podPath: string,
    dir: string,
    private readonly output: Pick<Output, "append">,
  ) {
    this.#file = join(dir, "positions");
    this.#positions = new Map(readJson<[string, Position][]>(this.#file));
  }

  /** Fetches what no stream has brought, and follows the containers that run. */
  catchUp(containers: readonly Begun[]): Promise<void> {
    return this.#inTurn(async () => {
      for (const { name, running } of containers) {
        if (running) this.#copied.delete(name);
        if (this.#ending.signal.aborted || this.#streams.has(name) || this.#copied.has(name)) continue;
        await this.#copy(name, "whole lines");
        if (running) this.#follow(name);
        else this.#copied.add(name);
      }
    });
  }

  /** Ends the streams and fetches the rest, with any line that has no end. */
  finish(containers: readonly Begun[]): Promise<void> {
    return this.#inTurn(async () => {
      const ended = Promise.all(this.#streams.values());
      await Promise.race([ended, sleep(STREAM_END_MS, undefined, { ref: false })]);
      this.#ending.abort();
      await ended;
      for (const { name } of containers) await this.#copy(name, "all");
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }

  #follow(container: string): void {
    // The next `catchUp` makes up for a stream that broke.
    const stream = this.#copy(container, "stream").catch(() => {});
    this.#streams.set(
      container,
      stream.then(() => this.#streams.delete(container)),
    );
  }

  async #copy(container: string, manner: "whole lines" | "stream" | "all"): Promise<void> {
    const position = this.#positions.get(container) ?? { second: 0, lines: 0 };
    this.#positions.set(container, position);
    const query = new URLSearchParams({ container, timestamps: "true" });
    if (position.second > 0) query.set("sinceTime", new Date(1000 * position.second).toISOString());
    if (manner === "stream") query.set("follow", "true");
    const patience = manner === "stream" ? { timeout: STREAM_SILENCE_MS, signal: this.#ending.signal } : {};
    const response = await this.api.open("GET", `${this.podPath}/log?${query}`, undefined, patience);
    const had = { ...position };
    const isRepeated = (line: string): boolean => {
      if (had.stamp && stampOf(line) > had.stamp) had.lines = 0;
      return had.lines-- > 0;
    };
    let resuming = position.second > 0;
    const keep = (lines: string[]): void => {
      // A line written in pieces can straddle the second. Its last pieces then come again, with no time.
      if (resuming && !STAMP.test(lines[0] ?? "")) lines.shift();
      const fresh = lines.filter((line) => !isRepeated(line)).map((line) => advance(position, line));
      if (resuming && fresh.length > 0 && fresh.length === lines.length) {
        const note = `Kubernetes began a new log for container ${quoted(container)}: lines may be missing here\n`;
        this.output.append(Buffer.from(note), true);
      }
      resuming &&= lines.length === 0;
      if (fresh.length === 0) return;
      this.output.append(Buffer.from(fresh.join(""), "latin1"));
      replaceJson(this.#file, [...this.#positions]);
    };
    let rest = "";
    // Latin-1 keeps every byte as it is.
    for await (const chunk of response.setEncoding("latin1") as AsyncIterable<string>) {
      const end = chunk.lastIndexOf("\n") + 1;
      if (end > 0) keep((rest + chunk.slice(0, end)).split(/(?<=\n)/));
      rest = end > 0 ? chunk.slice(end) : rest + chunk;
    }
    if (manner === "all" && rest) keep([rest]);
  }
}

function stampOf(line: string): string {
  return STAMP.exec(line)?.[0] ?? "";
}

/** Moves the position past a line, and gives the line without its time. */
function advance(position: Position, line: string): string {
  const stamp = stampOf(line);
  const second = Math.floor(Date.parse(stamp.trimEnd()) / 1000);
  if (second > position.second) Object.assign(position, { second, lines: 1, stamp });
  else if (second === position.second) position.lines++;
  if (stamp > (position.stamp ?? "")) position.stamp = stamp;
  return line.slice(stamp.length);
}
