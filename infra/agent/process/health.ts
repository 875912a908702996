import { randomBytes } from "node:crypto";
import { statfsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { reasonOf } from "../files.js";

const PROBE_EVERY_MS = 2_000;
/** After a fault that no probe shows, the node rests this long, and twice as long if the fault comes again. */
const REST_MS = { least: 2_000, most: 60_000 };
/** A disk counts as full with less room than this, or than a sixteenth of its size. */
const LEAST_FREE_BYTES = 16 * 2 ** 20;

/** A reason why a pod cannot run that is no fault of the pod's. */
export class NodeFault extends Error {
  /** `dir` is a folder that could not be written. The node is unwell until it can be. */
  constructor(
    message: string,
    readonly dir?: string,
  ) {
    super(message);
  }
}

/** Says so if the disk that holds `dir` is full. */
export function lackOfRoom(dir: string): string | undefined {
  try {
    const { bavail, blocks, bsize } = statfsSync(dir);
    if (bavail * bsize < Math.min(LEAST_FREE_BYTES, (blocks * bsize) / 16))
      return `the disk of ${dir} is full`;
  } catch {
    // The probe's write says what is wrong.
  }
  return undefined;
}

async function troubleWith(dir: string): Promise<string | undefined> {
  const path = join(dir, `.muster-probe-${randomBytes(8).toString("hex")}`);
  try {
    await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFile(path, "probe", { flag: "wx" }).finally(() => rm(path, { force: true }));
    return lackOfRoom(dir);
  } catch (error) {
    return lackOfRoom(dir) ?? `${dir} cannot be written: ${reasonOf(error)}`;
  }
}

/** Knows whether the node can run pods. */
export class Health {
  /** Why it cannot, or "". */
  problem = "";
  readonly #suspects = new Set<string>();
  #fault = { message: "", restMs: 0, untilMs: -Infinity };
  #timer: NodeJS.Timeout | undefined;
  #probing: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    private readonly dir: string,
    private readonly changed: () => void,
  ) {}

  /** Resolves after the first probe, and goes on probing until `close`. */
  watch(): Promise<void> {
    this.#probing = this.#probe().then(() => {
      if (!this.#isClosed) this.#timer = setTimeout(() => void this.watch(), PROBE_EVERY_MS).unref();
    });
    return this.#probing;
  }

  /** Takes the node out at once, so that the next pod does not meet the same fault. */
  blame({ message, dir }: Pick<NodeFault, "message" | "dir">): void {
    if (dir) this.#suspects.add(dir);
    const nowMs = performance.now();
    if (nowMs < this.#fault.untilMs) return;
    const recurs = nowMs < this.#fault.untilMs + REST_MS.most;
    const restMs = recurs ? Math.min(2 * this.#fault.restMs, REST_MS.most) : REST_MS.least;
    this.#fault = { message: `a job just failed here: ${message}`, restMs, untilMs: nowMs + restMs };
    this.#set(lackOfRoom(dir ?? this.dir) ?? this.#fault.message);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#probing;
  }

  async #probe(): Promise<void> {
    let trouble = await troubleWith(this.dir);
    for (const dir of this.#suspects) {
      trouble ??= await troubleWith(dir);
      if (!trouble) this.#suspects.delete(dir);
    }
    this.#set(trouble ?? (performance.now() < this.#fault.untilMs ? this.#fault.message : ""));
  }

  #set(problem: string): void {
    if (problem === this.problem) return;
    this.problem = problem;
    this.changed();
  }
}
