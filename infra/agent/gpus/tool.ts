import { spawn } from "node:child_process";
import type { Device } from "../../../gen/muster/v1/capacity_pb.js";
import { oneLine } from "../../support/words.js";
import { sendSignal } from "../supervisor/processes.js";

const MAX_OUTPUT_LENGTH = 4 * 2 ** 20;
const MAX_REASON_LENGTH = 300;

/** A device as a vendor's tool lists it. */
export interface Found extends Pick<Device, "id" | "index" | "model" | "memoryBytes" | "resource"> {
  /** What the vendor's runtime calls it while it can see every device. */
  readonly name: string;
  /** The id of the whole card, whose readings and faults a MIG instance shares. */
  readonly card: string;
  /** Under /dev. */
  readonly file?: string | undefined;
}

/** A value that the card does not give is undefined. */
export interface Reading {
  /** From 0 to 1. */
  readonly load?: number | undefined;
  readonly usedBytes?: number | undefined;
  readonly fault: string;
}

export interface Vendor {
  /** Undefined if its tool is not installed. Throws the reason if the tool fails. */
  list(): Promise<Found[] | undefined>;
  /** By card. One that is left out is lost. Throws if the tool can say nothing about any. */
  read(cards: readonly Found[]): Promise<Map<string, Reading>>;
}

export interface Ran {
  readonly stdout: string;
  /** Both streams. */
  readonly output: string;
  /** "" if it exited with 0. */
  readonly failure: string;
  readonly isMissing: boolean;
  readonly isHung: boolean;
}

export function eccFault(count: number | undefined): string {
  return count ? `uncorrected ECC errors since its last reset: ${count}` : "";
}

export function briefly(text: string): string {
  return oneLine(text.trim().replace(/\s*\n\s*/g, "; ")).slice(0, MAX_REASON_LENGTH);
}

/** Runs a program that may hang. One that is stuck in a driver outlives SIGKILL, and no second is started beside it. */
export class Tool {
  #stuck: Ran | undefined;

  constructor(
    private readonly program: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly timeoutMs: number,
    private readonly title = program,
  ) {}

  run(...args: string[]): Promise<Ran> {
    if (this.#stuck) return Promise.resolve(this.#stuck);
    return new Promise((resolve) => {
      const child = spawn(this.program, args, {
        env: this.env,
        detached: true,
        stdio: ["ignore", "pipe", "pipe"],
      });
      let [stdout, output] = ["", ""];
      const ran = (failure: string): Ran => ({ stdout, output, failure, isMissing: false, isHung: false });
      for (const stream of [child.stdout, child.stderr]) {
        stream?.setEncoding("utf8").on("data", (text: string) => {
          if (output.length > MAX_OUTPUT_LENGTH) return;
          output += text;
          if (stream === child.stdout) stdout += text;
        });
      }
      const timer = setTimeout(() => {
        const hung = {
          ...ran(`${this.title} did not answer within ${this.timeoutMs / 1000} s`),
          isHung: true,
        };
        if (child.exitCode === null && child.signalCode === null) this.#stuck = hung;
        child.once("exit", () => {
          this.#stuck = undefined;
        });
        if (child.pid) sendSignal(-child.pid, "SIGKILL");
        resolve(hung);
      }, this.timeoutMs).unref();
      child.once("error", (error: NodeJS.ErrnoException) =>
        resolve({
          ...ran(`${this.title} did not start: ${error.message}`),
          isMissing: error.code === "ENOENT",
        }),
      );
      child.once("close", (code, signal) => {
        clearTimeout(timer);
        resolve(
          ran(
            code === 0 ? "" : `${this.title} failed: ${briefly(output) || (signal ?? `exit code ${code}`)}`,
          ),
        );
      });
    });
  }
}
