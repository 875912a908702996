// A pod's file `status`: a line for each thing that has happened to it. 0.1.0's wrapper wrote the same file.
// A supervisor that adopts a pod goes on in the file `adopted`, since a wrapper may still be writing.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import querystring from "node:querystring";
import type { Stop } from "../executor.js";
import { mendFile, readIfThere, readJson } from "../files.js";
import { BOOT_ID, uptimeMs } from "../uptime.js";
import type { Leader } from "./protocol.js";

/** Containers go by their index, with the init containers first. */
export interface Status {
  readonly began: number[];
  readonly leaders: Leader[];
  /** In the order in which they exited. */
  readonly exitCodes: Map<number, number>;
  readonly refusals: Map<number, string>;
  stop?: Stop;
  /** Set once the deadline has been moved. */
  deadlineSeconds?: number;
  warned: boolean;
  /** No container is running or will. */
  ended: boolean;
  /** No process is left, and all the output is written. */
  over: boolean;
  peakBytes: number;
  /** Its processor time, and the time in which it had that. Unknown for an adopted pod. */
  time?: { readonly cpuMs: number; readonly wallMs: number };
  /** Once it is over: how long ago its last process ended, and how long it had then run. 0 if unknown. */
  lateMs: number;
  ranMs: number;
}

export function parseStatus(text: string): Status {
  const status: Status = {
    began: [],
    leaders: [],
    exitCodes: new Map(),
    refusals: new Map(),
    warned: false,
    ended: false,
    over: false,
    peakBytes: 0,
    lateMs: 0,
    ranMs: 0,
  };
  // A line counts once its newline is there.
  for (const line of text.split("\n").slice(0, -1)) {
    const [word, first = "", second = "", third = "", fourth = ""] = line
      .split(" ")
      .map((each) => (each.includes("%") ? querystring.unescape(each) : each));
    if (word === "began") status.began.push(Number(first));
    if (word === "began" && second) status.leaders.push({ pid: Number(second), birth: third });
    else if (word === "exited") status.exitCodes.set(Number(first), Number(second));
    else if (word === "refused") status.refusals.set(Number(first), second);
    else if (word === "deadline") status.deadlineSeconds = Number(first);
    else if (word === "warned") status.warned = first === "true";
    else if (word === "time") status.time = { cpuMs: Number(first), wallMs: Number(second) };
    else if (word === "ended") status.ended = true;
    else if (word === "over") {
      const lateMs = third === BOOT_ID ? Math.max(0, uptimeMs() - Number(fourth)) : 0;
      Object.assign(status, { over: true, peakBytes: Number(first), ranMs: Number(second), lateMs });
    } else if (word === "stop") {
      status.stop ??= { cause: Number(first), immediately: second === "true", message: third };
    }
  }
  return status;
}

/** Percent-encoding keeps any text to one word. */
const lineOf = (words: readonly unknown[]): string =>
  `${words.map((word) => querystring.escape(Buffer.from(String(word)).toString())).join(" ")}\n`;

const stopWords = ({ cause, immediately, message }: Stop): unknown[] => ["stop", cause, immediately, message];

const wholeLines = (path: string): string => readIfThere(path)?.replace(/[^\n]+$/, "") ?? "";

export function readStatusText(dir: string): string {
  // 0.1.0 kept the reason for a stop in a file of its own.
  const stop = readJson<Stop>(join(dir, "stop"));
  return (
    (stop ? lineOf(stopWords(stop)) : "") + wholeLines(join(dir, "status")) + wholeLines(join(dir, "adopted"))
  );
}

/** Adds to a pod's status, and remembers it in case the disk does not. */
export class StatusFile {
  text = "";
  readonly #path: string;
  #isBehind = false;
  /** Unknown for a pod that was adopted. */
  #startMs: number | undefined = uptimeMs();

  constructor(dir: string, name: string) {
    this.#path = join(dir, name);
  }

  /** Goes on from what the file has. */
  resume(): this {
    this.text = wholeLines(this.#path);
    this.#isBehind = true;
    this.#startMs = undefined;
    return this;
  }

  /** Throws if the line is not on disk. The file then never has a later line without it. */
  require(...words: unknown[]): void {
    const line = lineOf(words);
    this.text += line;
    const wasBehind = this.#isBehind;
    this.#isBehind = true;
    if (wasBehind) this.restore();
    else appendFileSync(this.#path, line);
    this.#isBehind = false;
  }

  note(...words: unknown[]): void {
    try {
      this.require(...words);
    } catch {
      // The agent is sent the text. An agent that finds the file with no "over" trusts no success.
    }
  }

  /** `endMs` is the uptime at which the pod's last process was gone. */
  noteOver(peakBytes: number, endMs: number): void {
    this.note("over", Math.round(peakBytes), endMs - (this.#startMs ?? endMs), BOOT_ID, endMs);
  }

  noteStop(stop: Stop): void {
    this.note(...stopWords(stop));
  }

  restore(): void {
    mendFile(this.#path, this.text);
  }
}
