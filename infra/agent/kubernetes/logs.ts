import { join } from "node:path";
import { readJson, replaceJson } from "../files.js";
import type { Output } from "../process/output.js";
import type { Api } from "./api.js";

/** Kubernetes resumes a log only at a whole second, so this counts the lines already had from that second on. */
interface Position {
  second: number;
  lines: number;
}

const STAMP = /^\d{4}-\d\d-\d\dT\S+ /;

/** Copies a pod's logs to the agent's disk, where they outlast the pod. */
export class LogCopy {
  readonly #file: string;
  readonly #positions: Map<string, Position>;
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

  /** Fetches what is new. A line with no end is left for later, unless this is the `last` time. */
  catchUp(containers: readonly string[], last = false): Promise<void> {
    const copied = this.#last.then(async () => {
      for (const container of containers) await this.#copy(container, last);
    });
    this.#last = copied.catch(() => {});
    return copied;
  }

  async #copy(container: string, last: boolean): Promise<void> {
    const position = this.#positions.get(container) ?? { second: 0, lines: 0 };
    this.#positions.set(container, position);
    const query = new URLSearchParams({ container, timestamps: "true" });
    if (position.second > 0) query.set("sinceTime", new Date(1000 * position.second).toISOString());
    const response = await this.api.open("GET", `${this.podPath}/log?${query}`);
    let repeated = position.lines;
    let resuming = position.second > 0;
    const keep = (lines: string[]): void => {
      // A line written in pieces can straddle the second. Its last pieces then come again, with no time.
      if (resuming && !STAMP.test(lines[0] ?? "")) lines.shift();
      resuming = false;
      const fresh = lines.slice(repeated).map((line) => advance(position, line));
      repeated -= lines.length - fresh.length;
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
    if (last && rest) keep([rest]);
  }
}

/** Moves the position past a line, and gives the line without its time. */
function advance(position: Position, line: string): string {
  const stamp = STAMP.exec(line)?.[0] ?? "";
  const second = Math.floor(Date.parse(stamp.trimEnd()) / 1000);
  if (second > position.second) Object.assign(position, { second, lines: 1 });
  else if (second === position.second) position.lines++;
  return line.slice(stamp.length);
}
