import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Stop } from "../executor.js";
import { makeFolders, mendFile, reasonOf } from "../files.js";
import { Output } from "../process/output.js";
import { uptimeMs } from "../uptime.js";
import { Capture } from "./capture.js";
import { ContainedMembers } from "./contained.js";
import { Entry } from "./entry.js";
import type { Tools } from "./exec.js";
import { Members } from "./members.js";
import { describeUse } from "./meters.js";
import {
  type Adoption,
  type Command,
  type FromSupervisor,
  type Launch,
  type Leader,
  OUT_OF_MEMORY_REFUSAL,
  PODS_DIR,
  RECORD_FILE,
  type Signal,
  type Terms,
} from "./protocol.js";
import type { Spawner, Streams } from "./spawners.js";
import { parseStatus, readStatusText, StatusFile } from "./status.js";
import {
  abandoned,
  nodeFault,
  ORPHANED,
  outOfMemory,
  pastDeadline,
  SHUTDOWN,
  SIBLING_FAILED,
  WIPED,
} from "./stops.js";
import { TimeLimit } from "./time-limit.js";

/** From a pod's end until what it left behind, such as a `tee` that is finishing, gets SIGTERM and SIGKILL. */
const LEFTOVERS_MS = { terminate: 250, kill: 2_250 };
/** A shutdown may signal a job before its supervisor. An ending that it could have caused waits this long. */
const DOUBT_MS = { noAgent: 1_000, terminated: 250 };
const TERMINATED = 143;
const FILE_PATIENCE_MS = 10_000;
const LOOK_EVERY_MS = 100;

/** What a supervisor's pods share. */
export interface Host extends Tools {
  readonly hasAgent: boolean;
  tell(message: FromSupervisor): void;
}

/** Follows one pod's processes from their start, or adoption, until none is left. */
export class Pod {
  readonly members: Members;
  readonly capture: Capture;
  /** An adopted pod has none. */
  entry: Entry | undefined;
  readonly #dir: string;
  readonly #output: Output;
  readonly #spawners: Spawner[] = [];
  #status: StatusFile;
  #limit: TimeLimit;
  #wrapper: Leader | undefined;
  /** Containers that are about to fork, and that a signal would miss. */
  #starting = 0;
  #reason: Stop | undefined;
  #terminateAtMs = Infinity;
  #killAtMs = Infinity;
  #wasTerminated = false;
  #hasEnded = false;
  #isWatched = false;

  constructor(
    private readonly host: Host,
    readonly terms: Terms,
  ) {
    this.#dir = join(PODS_DIR, terms.key);
    this.#status = new StatusFile(this.#dir, "status");
    this.#output = new Output(this.#dir, terms.segmentBytes);
    this.#limit = new TimeLimit(terms);
    this.members = new (terms.removals ? ContainedMembers : Members)(host.census, terms);
    this.capture = new Capture(this.#output, { grew: () => this.#grew(), lost: (stop) => this.#spoil(stop) });
  }

  /** Resolves with the pod's status once it is over. */
  async start(launch: Launch): Promise<string> {
    const exitCodes: number[] = [];
    const startMs = performance.now();
    try {
      makeFolders(launch.needsWorkDir ? join(this.#dir, "work") : this.#dir);
      writeFileSync(join(this.#dir, RECORD_FILE), this.terms.record);
      const streams = await this.capture.open(this.host.pipes, launch);
      this.entry = await Entry.open(this.host, this.terms, launch, streams);
      for (const stage of [...launch.inits.map((command) => [command]), launch.mains]) {
        if (this.#reason || exitCodes.some((code) => code !== 0)) break;
        const failFast = launch.failFast && stage.length > 1;
        const running = stage.map((command, index) =>
          this.#run(exitCodes.length + index, command, streams, failFast),
        );
        exitCodes.push(...(await Promise.all(running)));
      }
    } catch (error) {
      this.#cannotStart(reasonOf(error));
    }
    this.entry?.seal();
    const cpuMs = this.members.cpuMs();
    if (cpuMs !== undefined) this.#status.note("time", cpuMs, Math.ceil(performance.now() - startMs));
    this.#status.note("ended");
    return this.#reap(exitCodes.includes(TERMINATED));
  }

  /** Resolves as `start` does. An orphan's streams are gone, so it is stopped. */
  async adopt({ ageMs, wrapper, orphaned }: Adoption): Promise<string> {
    const { census } = this.host;
    this.#wrapper = wrapper;
    this.#status = new StatusFile(this.#dir, "adopted").resume();
    const { leaders, stop, deadlineSeconds, ended } = parseStatus(readStatusText(this.#dir));
    this.#limit = new TimeLimit({ ...this.terms, ...(deadlineSeconds && { deadlineSeconds }) }, ageMs);
    census.refresh();
    for (const leader of wrapper ? [wrapper] : leaders)
      if (this.members.lives(leader)) this.members.enrol(leader);
    census.reconsider();
    if (stop) this.stop(stop);
    else if (!wrapper && (orphaned || ended || this.members.list().length > 0)) this.stop(ORPHANED);
    while (wrapper && this.members.lives(wrapper) && !parseStatus(readStatusText(this.#dir)).ended) {
      await sleep(LOOK_EVERY_MS);
    }
    const notes = await this.#reap(false);
    if (wrapper) this.#output.follow();
    return readStatusText(this.#dir) + notes;
  }

  /** Call a few times a second, after refreshing the census. */
  tick(): void {
    const nowMs = performance.now();
    const { warning } = this.terms;
    if (this.#wrapper && this.#output.follow()) this.#grew();
    this.capture.pace();
    const overrun = this.members.meter.check();
    if (overrun) this.stop(outOfMemory(overrun));
    if (warning && this.#limit.isWarningTime && !this.#limit.warned && !this.#reason && !this.#hasEnded) {
      this.#limit.warned = true;
      this.#status.note("warned", true);
      this.members.deliver(warning);
    }
    if (this.entry?.isAbandoned && !this.#reason) this.stop(abandoned(this.entry.lingerMs));
    if (this.#limit.isOver) this.stop(pastDeadline(this.#limit.seconds));
    this.#signalIfDue();
    if (nowMs >= this.#killAtMs + FILE_PATIENCE_MS) this.capture.abandon();
  }

  /** The first reason stands, and a pod whose containers have already exited keeps its own result. */
  stop(stop: Stop, afterMs = 0): void {
    if (!this.#hasEnded) this.#blame(stop);
    const nowMs = performance.now();
    this.#terminateAtMs = Math.min(this.#terminateAtMs, nowMs + afterMs);
    this.#killAtMs = Math.min(
      this.#killAtMs,
      stop.immediately ? nowMs : nowMs + afterMs + this.terms.graceMs,
    );
    this.capture.hurry();
    void this.host.census.refreshed().then(() => this.#signalIfDue());
  }

  /** The shutdown signals every process itself, and a second SIGTERM could interrupt a checkpoint. */
  interrupt(): void {
    this.#blame(SHUTDOWN);
    this.stop(SHUTDOWN, this.terms.graceMs);
  }

  signal(signal: Signal): void {
    void this.host.census.refreshed().then(() => this.members.deliver(signal));
  }

  moveDeadline(seconds: number): void {
    if (seconds === this.#limit.seconds) return;
    this.#limit.move(seconds);
    this.#status.note("deadline", seconds);
    this.#status.note("warned", this.#limit.warned);
  }

  watch(cursor: bigint): void {
    this.#isWatched = true;
    if (this.#output.hasMoreThan(cursor)) this.#grew();
  }

  /** Writes again what a new agent is about to read, in case it has been damaged. */
  restore(): void {
    try {
      if (!existsSync(this.#dir)) this.#spoil(WIPED);
      makeFolders(this.#dir);
      mendFile(join(this.#dir, RECORD_FILE), this.terms.record);
      this.#status.restore();
    } catch {
      // The agent stops a pod whose record it cannot read.
    }
  }

  async #run(index: number, command: Command, streams: Streams, failFast: boolean): Promise<number> {
    let hasForked = false;
    this.#starting++;
    try {
      const spawner = this.host.spawners.take();
      this.#spawners.push(spawner);
      this.members.enrol(spawner.leader);
      this.#status.require("began", index, spawner.leader.pid, spawner.leader.birth);
      const inlet = this.entry?.inletOf(index);
      const code = await spawner.run(command, inlet?.streams ?? streams, this.terms, {
        forked: () => {
          inlet?.opened();
          hasForked = true;
          this.#starting--;
          if (index === 0) this.host.tell({ kind: "started", key: this.terms.key });
        },
        refused: (reason) =>
          reason === OUT_OF_MEMORY_REFUSAL
            ? this.stop(outOfMemory(`ran out of memory: ${describeUse(this.terms.memoryBytes, 0)}`))
            : this.#status.note("refused", index, reason),
      });
      if (!hasForked && !this.#reason)
        throw new Error("its process could not be made, or moved into its cgroup");
      this.#status.note("exited", index, code);
      if (code !== 0 && failFast) this.stop(SIBLING_FAILED);
      return code;
    } catch (error) {
      this.#cannotStart(reasonOf(error));
      return 1;
    } finally {
      if (!hasForked) this.#starting--;
    }
  }

  #cannotStart(reason: string): void {
    this.#spoil(nodeFault(`the node could not start it: ${reason}`));
  }

  /** Stops the pod for a reason that also undoes a success. */
  #spoil(stop: Stop): void {
    this.#blame(stop);
    this.stop(stop);
  }

  #blame(stop: Stop): void {
    if (this.#reason) return;
    this.#reason = stop;
    this.#status.noteStop(stop);
    // 0.1.0's wrapper starts no more containers, and leaves the signals to others, once this file is there.
    if (this.#wrapper) new StatusFile(this.#dir, "stop").note("stop");
  }

  #signalIfDue(): void {
    const nowMs = performance.now();
    if (nowMs >= this.#killAtMs) this.members.signalAll("SIGKILL");
    else if (nowMs >= this.#terminateAtMs && !this.#wasTerminated && this.#starting === 0) {
      this.#wasTerminated = true;
      this.members.terminate();
    }
  }

  #grew(): void {
    if (this.#isWatched) this.host.tell({ kind: "output", key: this.terms.key });
    this.#isWatched = false;
  }

  /** The end is told only when every process is gone, since they hold memory and GPUs until then. */
  async #reap(diedOfSigterm: boolean): Promise<string> {
    const endedMs = performance.now();
    this.#hasEnded = true;
    this.capture.seal();
    for (let waitMs = 1, sinceMs = endedMs; ; waitMs = Math.min(2 * waitMs, LOOK_EVERY_MS)) {
      await this.host.census.refreshed();
      const nowMs = performance.now();
      if (this.capture.isPaused) sinceMs = nowMs;
      const isLate = nowMs >= sinceMs + LEFTOVERS_MS.kill;
      if (this.members.list().length === 0) {
        // A daemon that cannot be found may hold a pipe open for ever.
        if (isLate || (await this.capture.drain(LOOK_EVERY_MS))) break;
      } else if (this.#killAtMs === Infinity && nowMs >= sinceMs + LEFTOVERS_MS.terminate) {
        [this.#terminateAtMs, this.#killAtMs] = [nowMs, sinceMs + LEFTOVERS_MS.kill];
      }
      this.#signalIfDue();
      await sleep(waitMs);
    }
    const goneMs = uptimeMs();
    // The kernel's kill may be seen only now.
    const overrun = this.terms.cgroup && this.members.meter.check();
    if (overrun) this.#blame(outOfMemory(overrun));
    await this.members.close();
    for (const spawner of this.#spawners) {
      if (this.members.wereSignalled || spawner.hasTerminal) spawner.close();
      else this.host.spawners.giveBack(spawner);
    }
    this.entry?.close();
    await this.capture.close();
    const doubtMs = (): number =>
      this.host.hasAgent ? (diedOfSigterm ? DOUBT_MS.terminated : 0) : DOUBT_MS.noAgent;
    while (!this.#reason && performance.now() < endedMs + doubtMs()) await sleep(LOOK_EVERY_MS / 2);
    this.#status.noteOver(this.members.meter.peakBytes, goneMs);
    return this.#status.text;
  }
}
