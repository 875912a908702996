import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { CPU } from "../../../domain/capacity/resources.js";
import type { Assignment, PodRef, PodUse } from "../../../gen/muster/v1/agent_service_pb.js";
import type { NodeSpec } from "../../../gen/muster/v1/capacity_pb.js";
import { Cause, type PodExit, PodExitSchema } from "../../../gen/muster/v1/run_pb.js";
import type { SignalScope } from "../../../gen/muster/v1/spec_pb.js";
import type { Logger } from "../../support/logger.js";
import {
  cannotStart,
  type Executor,
  type ExecutorEvents,
  NO_OUTPUT,
  type OutputPage,
  podKey,
  type Reading,
  type Stop,
  stoppedBeforeStart,
} from "../executor.js";
import type { Gpus } from "../gpus/gpus.js";
import { PODS_DIR } from "../supervisor/protocol.js";
import { parseStatus, type Status } from "../supervisor/status.js";
import { endStrays, findPods, resume } from "./adoption.js";
import { Archive, DEFAULT_RETENTION } from "./archive.js";
import { concluded } from "./exit.js";
import { Fences } from "./fence.js";
import { DeviceFault, Grants } from "./grants.js";
import { Health, NodeFault } from "./health.js";
import { type LaunchSettings, planLaunch, prepare } from "./launcher.js";
import { LivePod } from "./live-pod.js";
import type { ProcessOptions } from "./options.js";
import { readPage } from "./reading.js";
import { forgetPayloads, keptCopyOf, ownerIn, signalOf, termsOf } from "./record.js";
import { memoryLimitOf, requestOf } from "./requests.js";
import { ProcessSessions } from "./sessions.js";
import { victimOfShortage } from "./shortage.js";
import { type News, Supervisors } from "./supervisors.js";
import { noteFailure, removeScratch, type Scratch } from "./user-files.js";

const ADOPT_AGAIN_MS = 1_000;

/** Prepares pods, hands them to a supervisor, and tells the agent what the supervisors say of them. */
export class ProcessExecutor implements Executor {
  readonly sessions: ProcessSessions;
  readonly #live = new Map<string, LivePod>();
  readonly #supervisors: Supervisors;
  readonly #archive: Archive;
  readonly #health: Health;
  readonly #grants: Grants;
  onSamples: ((pods: PodUse[]) => void) | undefined;
  readonly #dir: string;
  readonly #logger: Logger;

  constructor(
    options: ProcessOptions,
    private readonly events: ExecutorEvents,
    private readonly node: NodeSpec,
    private readonly gpus: Gpus,
    private readonly settings: LaunchSettings,
  ) {
    const { dir, logger, keepOutputMs = DEFAULT_RETENTION.ageMs } = options;
    const cpus = Number(requestOf({ requests: node.resources }, CPU)) / 1000;
    this.#grants = new Grants(gpus, new Fences(options, cpus, settings.cgroup), this.#live);
    this.#logger = logger;
    this.#dir = dir;
    mkdirSync(join(dir, PODS_DIR), { recursive: true, mode: 0o700 });
    this.#supervisors = new Supervisors(dir);
    this.#archive = new Archive(
      join(dir, "finished"),
      { ...DEFAULT_RETENTION, ageMs: keepOutputMs },
      logger,
      ownerIn,
      keptCopyOf,
    );
    this.sessions = new ProcessSessions(dir, this.#supervisors, this.#archive, settings);
    this.#health = new Health(dir, () => {
      const { problem } = this.#health;
      if (problem) logger.warn({ problem }, "the node is unwell, and takes no jobs");
      else logger.info("the node is well again");
      if (problem) void this.#archive.sweep();
      events.nodesChanged();
    });
  }

  async adopt(): Promise<void> {
    await this.#supervisors.reachEarlier();
    const found = findPods(this.#dir, (key) => this.#supervisors.holderOf(key) !== undefined, this.#logger);
    await endStrays(this.#dir, found, this.#logger);
    await this.#health.watch();
    this.gpus.watch((changed) => {
      if (changed) this.events.nodesChanged();
      if (this.#live.size > 0) this.onSamples?.(this.#grants.sample());
    });
    for (const { record } of found.filter(({ isOver }) => !isOver))
      await resume(record, this.settings, this.#logger);
    for (const { key, ref, record, status, isOver } of found) {
      const pod = Object.assign(this.#admit(ref, record.assignment), { record });
      this.events.adopted(ref);
      this.#started(pod);
      if (isOver) this.#conclude(pod, status);
      else if (!this.#supervisors.holderOf(key)) this.#handOver(pod, false);
    }
    this.#supervisors.listen({
      hear: (news) => this.#hear(news),
      orphaned: (keys) => {
        if (keys.length > 0) this.#logger.error({ pods: keys }, "a supervisor has died");
        for (const key of keys) this.#handOver(this.#live.get(key), true);
      },
    });
    // The first pod then does not wait for one. If none can be started, that pod says so.
    this.#supervisors.own().catch(() => {});
    const tags = (): string[] => [...this.#live.values()].flatMap(({ record }) => record?.tag ?? []);
    void this.settings.images.announce(this.settings.tagPrefix, tags, () => this.events.nodesChanged());
  }

  nodes(): NodeSpec[] {
    return [
      { ...this.node, ...this.settings.images.describe(this.node.labels), unwell: this.#health.problem },
    ].map((node) => this.gpus.describe(node));
  }

  start(assignment: Assignment): void {
    if (!assignment.ref) return;
    const pod = this.#admit(assignment.ref, assignment);
    const starting = this.#start(pod, assignment).finally(() => pod.record || this.#remove(pod.scratch));
    starting.catch((error: unknown) => {
      if (error instanceof NodeFault) this.#health.blame(error);
      else if (!(error instanceof DeviceFault)) return this.#exit(pod, cannotStart(error));
      return this.#exit(pod, create(PodExitSchema, { cause: Cause.NODE_FAULT, message: error.message }));
    });
  }

  stop(ref: PodRef, stop: Stop): void {
    const pod = this.#live.get(podKey(ref));
    if (!pod) return;
    pod.isDoomed ||= stop.immediately;
    if (pod.phase === "preparing") void this.#exit(pod, stoppedBeforeStart(stop));
    else pod.send({ kind: "stop", key: pod.key, stop });
  }

  signal(ref: PodRef, name: string, scope: SignalScope): void {
    const pod = this.#live.get(podKey(ref));
    if (pod?.phase !== "started") throw new Error("it has no process on the node");
    pod.send({ kind: "signal", key: pod.key, signal: signalOf(name, scope) });
  }

  setDeadline(ref: PodRef, seconds: number): void {
    const pod = this.#live.get(podKey(ref));
    if (pod) pod.send({ kind: "deadline", key: pod.key, seconds });
  }

  forget(ref: PodRef): void {
    this.#archive.take(podKey(ref), join(this.#dir, PODS_DIR, podKey(ref)));
  }

  async readOutput(
    ref: PodRef,
    cursor: bigint,
    patience: AbortSignal,
    reading: Reading = {},
  ): Promise<OutputPage> {
    const key = podKey(ref);
    const page = await this.#live.get(key)?.read(cursor, patience, reading);
    if (page && (page.chunks.length > 0 || page.complete || this.#live.has(key))) return page;
    const dir = [join(this.#dir, PODS_DIR, key), this.#archive.pathOf(key)].find((path) => existsSync(path));
    if (!dir) throw new Error(NO_OUTPUT);
    return page ? readPage(dir, page.cursor, {}) : readPage(dir, cursor, reading);
  }

  async close(): Promise<void> {
    this.sessions.close();
    this.gpus.close();
    this.#supervisors.close();
    for (const { ref } of this.#live.values()) this.#detach(ref);
    this.#live.clear();
    await Promise.all([this.#health.close(), this.#archive.close()]);
  }

  #isLive(pod: LivePod): boolean {
    return this.#live.get(pod.key) === pod;
  }

  #admit(ref: PodRef, assignment: Assignment): LivePod {
    const pod = new LivePod(ref, assignment, this.#dir, this.#supervisors);
    this.#live.set(pod.key, pod);
    return pod;
  }

  async #start(pod: LivePod, assignment: Assignment): Promise<void> {
    const prepared = await prepare(assignment, this.settings, pod);
    let supervisor = await this.#supervisors.own();
    let claimed = this.#grants.claim(assignment);
    for (; claimed instanceof LivePod; claimed = this.#grants.claim(assignment)) {
      await claimed.untilChange();
      supervisor = await this.#supervisors.own();
    }
    if (!this.#isLive(pod) || pod.phase !== "preparing") return this.#detach(pod.ref);
    const grant = this.#grants.grant(assignment, claimed, prepared.account.uid);
    const { record, launch } = planLaunch(pod.dir, prepared, grant, this.settings);
    pod.entrust(supervisor, { kind: "start", terms: termsOf(pod.key, record), launch });
    Object.assign(pod, { record, phase: "launched" });
  }

  /** Has this agent's supervisor follow a pod that has none. */
  #handOver(pod: LivePod | undefined, orphaned: boolean): void {
    const record = pod?.record;
    if (!record || !this.#isLive(pod)) return;
    const { pid, birth = "", startMs } = record;
    const adoption = { ageMs: Date.now() - startMs, wrapper: pid ? { pid, birth } : undefined, orphaned };
    this.#supervisors.own().then(
      (supervisor) => {
        pod.entrust(supervisor, { kind: "adopt", terms: termsOf(pod.key, record), adoption });
      },
      (error: NodeFault) => {
        if (this.#isLive(pod)) this.#health.blame(error);
        setTimeout(() => this.#handOver(pod, orphaned), ADOPT_AGAIN_MS).unref();
      },
    );
  }

  #hear(news: News): void {
    if (news.kind === "usage") this.#weigh(news.memory);
    if (news.kind === "time")
      for (const [key, cpuMs] of Object.entries(news.cpuMs)) this.#live.get(key)?.use.noteTime(cpuMs);
    const pod = "key" in news && this.#live.get(news.key);
    if (!pod) return;
    if (news.kind === "started") this.#started(pod);
    else if (news.kind === "ended") this.#conclude(pod, parseStatus(news.status));
    pod.noteChange();
  }

  #started(pod: LivePod): void {
    if (!pod.record || pod.phase === "started") return;
    pod.phase = "started";
    this.events.started(pod.ref, pod.record.start);
  }

  #weigh(memory: Record<string, number>): void {
    for (const pod of this.#live.values()) pod.usedBytes = memory[pod.key] ?? pod.usedBytes;
    const pods = [...this.#live.values()].filter(({ isDoomed, phase }) => !isDoomed && phase === "started");
    const victim = victimOfShortage(pods, memoryLimitOf({ requests: this.node.resources }));
    if (victim) this.stop(victim.pod.ref, victim.stop);
  }

  #conclude(pod: LivePod, status: Status): void {
    const { record } = pod;
    if (!record) return;
    const exit = concluded(pod.dir, record, status);
    if (exit.cause === Cause.NODE_FAULT) this.#health.blame(exit);
    if (!record.scratch?.isKept) this.#remove(record.scratch);
    forgetPayloads(pod.dir, record);
    exit.use = pod.use.summary(status.time);
    if (exit.cause !== Cause.EXIT_CODE) void this.#exit(pod, exit);
    else void this.#grants.withBlame(pod, exit).then((blamed) => this.#exit(pod, blamed));
  }

  #remove(scratch: Scratch | undefined): void {
    if (!scratch) return;
    removeScratch(scratch).catch((err: unknown) =>
      this.#logger.warn({ err, dir: scratch.path }, "a pod's working directory was not deleted"),
    );
  }

  async #exit(pod: LivePod, exit: PodExit): Promise<void> {
    this.#detach(pod.ref);
    if (!this.#isLive(pod) || pod.phase === "exiting") return;
    pod.phase = "exiting";
    const file = pod.record?.outputFile ?? pod.outputFile;
    if (file && (exit.cause !== Cause.UNSPECIFIED || exit.warned)) {
      await noteFailure(file, pod.ref, exit).catch((err: unknown) =>
        this.#logger.debug({ err, file: file.path }, "a failure was not noted in its output file"),
      );
    }
    if (!this.#isLive(pod)) return;
    this.#live.delete(pod.key);
    pod.phase = "gone";
    pod.noteChange();
    this.events.exited(pod.ref, exit);
  }

  #detach(ref: PodRef): void {
    for (const hook of this.settings.hooks) hook.detach(ref);
  }
}
