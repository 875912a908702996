import type { ChildProcess } from "node:child_process";
import { type FSWatcher, watch } from "node:fs";
import { join } from "node:path";
import { Cause, type PodExit } from "../../../gen/muster/v1/run_pb.js";
import type { Logger } from "../../support/logger.js";
import { DEFAULT_GRACE_SECONDS, type Stop } from "../executor.js";
import { readJson, replaceJson } from "../files.js";
import type { Census } from "./census.js";
import { CgroupMeter } from "./cgroups.js";
import { type Meter, memoryLimitOf } from "./meter.js";
import { Output } from "./output.js";
import { sendSignal } from "./processes.js";
import type { PodRecord } from "./record.js";
import { exitOf, readStatus } from "./status.js";
import { removeScratch } from "./user-files.js";
import { Watchdog } from "./watchdog.js";

/** A pod that is over by then never costs a file watch. */
const WATCH_AFTER_MS = 30;
/** However fast a job writes, its directory is looked at no more often than this. */
const LOOK_EVERY_MS = 5;
/** What a finished pod's leftovers get between SIGTERM and SIGKILL. */
const LEFTOVER_GRACE_MS = 2_000;
const LONGEST_REAP_WAIT_MS = 1_000;

interface Stopping extends Stop {
  readonly killAtMs: number;
}

function outOfMemory(message: string): Stop {
  return { cause: Cause.OUT_OF_MEMORY, message, immediately: true };
}

export interface Supervision {
  readonly dir: string;
  readonly record: PodRecord;
  /** Absent for an adopted pod. */
  readonly child?: ChildProcess;
  readonly census: Census;
  readonly logger: Logger;
  onOutput(): void;
  onExit(exit: PodExit): void;
}

/** Follows one pod's processes from their start, or adoption, until none is left. */
export class Supervisor {
  readonly output: Output;
  readonly #meter: Meter;
  #phase: "running" | "reaping" | "over" = "running";
  #stopping: Stopping | undefined;
  #endedMs: number | undefined;
  #witnessed: boolean;
  #watcher: FSWatcher | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly pod: Supervision) {
    const { dir, record, child, census } = pod;
    this.output = child ? new Output(dir, record.segmentBytes) : Output.reopen(dir, record.segmentBytes);
    const limit = memoryLimitOf(record.assignment.pod);
    this.#meter = record.cgroup
      ? new CgroupMeter(record.cgroup, limit)
      : new Watchdog(census, record.tag, limit);
    this.#stopping = child ? undefined : readJson<Stopping>(join(dir, "stop"));
    this.#witnessed = child !== undefined || this.#wrapperLives();
    if (this.#witnessed) census.enrol(record.pid, record.tag);
    child?.once("exit", () => this.#reap());
    this.#after(WATCH_AFTER_MS, () => this.#watch());
  }

  /** Call a few times a second, after refreshing the census. */
  tick(nowMs: number): void {
    this.#look();
    if (this.#phase !== "running") return;
    const overrun = this.#meter.check(nowMs);
    if (overrun) this.stop(outOfMemory(overrun));
    const { assignment, startMs } = this.pod.record;
    const seconds = assignment.pod?.deadlineSeconds ?? 0;
    if (seconds > 0 && nowMs >= startMs + 1000 * seconds && !this.#stopping) {
      const message = `ran past its deadline of ${seconds} s`;
      this.stop({ cause: Cause.DEADLINE, message, immediately: false });
    }
    const killAtMs = this.#stopping?.killAtMs ?? (this.#endedMs ?? Infinity) + LEFTOVER_GRACE_MS;
    if (nowMs >= killAtMs) this.#reap();
  }

  /** The first reason stands, and a pod whose containers have already exited keeps its own result. */
  stop(stop: Stop): void {
    this.#look();
    if (this.#phase !== "running") return;
    const { record, dir } = this.pod;
    const graceMs = stop.immediately
      ? 0
      : 1000 * (record.assignment.pod?.graceSeconds ?? DEFAULT_GRACE_SECONDS);
    if (!this.#stopping && this.#endedMs === undefined) {
      this.#stopping = { ...stop, killAtMs: Date.now() + graceMs };
      this.#guard(() => replaceJson(join(dir, "stop"), this.#stopping));
      if (graceMs > 0) sendSignal(-record.pid, "SIGTERM");
    }
    if (graceMs === 0) this.#reap();
  }

  /** Stops following the pod, and leaves it as it is. */
  release(): void {
    this.#phase = "over";
    clearTimeout(this.#timer);
    this.#watcher?.close();
    this.pod.child?.unref();
    this.#guard(() => this.output.saveOrder());
  }

  #wrapperLives(): boolean {
    const { census, record } = this.pod;
    return census.table.info(record.pid)?.birth === record.birth;
  }

  #after(delayMs: number, action: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      action();
    }, delayMs);
  }

  /** Trouble with one pod's files must not take down the agent. */
  #guard<T>(action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      this.pod.logger.debug({ err: error, dir: this.pod.dir }, "a pod's files cannot be used");
      return undefined;
    }
  }

  /** Where no watch can be had, the ticks do its work. */
  #watch(): void {
    const changed = (): void => {
      if (!this.#timer && this.#phase === "running") this.#after(LOOK_EVERY_MS, () => this.#look());
    };
    this.#watcher = this.#guard(() => watch(this.pod.dir, changed).on("error", () => {}));
    this.#look();
  }

  #look(): void {
    if (this.#phase !== "running") return;
    if (this.#guard(() => this.output.observe())) this.pod.onOutput();
    const { ended, drained } = readStatus(this.pod.dir);
    if (ended) this.#endedMs ??= Date.now();
    if (drained || (!this.pod.child && !this.#wrapperLives())) this.#reap();
  }

  #reap(): void {
    if (this.#phase !== "running") return;
    this.#phase = "reaping";
    // One signal to the group cannot be outrun by forking, and needs no census.
    if (this.#wrapperLives()) sendSignal(-this.pod.record.pid, "SIGKILL");
    this.#killAll(1);
  }

  /** The exit is reported only when every process is gone, since they hold memory and GPUs until then. */
  #killAll(waitMs: number): void {
    const { census, record } = this.pod;
    census.afterRefresh(() => {
      if (this.#phase !== "reaping") return;
      const left = [...census.members(record.tag), ...this.#meter.pids()];
      for (const pid of left) sendSignal(pid, "SIGKILL");
      if (left.length === 0) this.#finish();
      else this.#after(waitMs, () => this.#killAll(Math.min(2 * waitMs, LONGEST_REAP_WAIT_MS)));
    });
  }

  #finish(): void {
    const { census, record, dir, onExit } = this.pod;
    census.dismiss(record.pid, record.tag);
    this.#guard(() => this.output.observe());
    this.release();
    const status = readStatus(dir);
    // The kernel's kill takes the wrapper too, so it may be seen only now.
    const overrun = record.cgroup && this.#meter.check(Date.now());
    const stop = this.#stopping ?? (overrun ? outOfMemory(overrun) : undefined);
    const exit = exitOf({ status, steps: record.steps, stop, witnessed: this.#witnessed });
    exit.peakMemoryBytes = BigInt(Math.round(this.#meter.peakBytes));
    // The next agent may have to tell of this exit again, when the cgroup is gone.
    if (overrun) this.#guard(() => replaceJson(join(dir, "stop"), { ...stop, killAtMs: 0 }));
    this.#meter.close();
    if (record.scratch) {
      removeScratch(record.scratch).catch((err: unknown) =>
        this.pod.logger.warn({ err, dir: record.scratch?.path }, "a pod's working directory was not deleted"),
      );
    }
    if (exit.cause !== Cause.UNSPECIFIED) exit.outputTail = this.#guard(() => this.output.tail()) ?? "";
    onExit(exit);
  }
}
