import { EventEmitter, once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GPU } from "../../../domain/capacity/resources.js";
import type { Assignment, PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import type { NodeSpec } from "../../../gen/muster/v1/capacity_pb.js";
import type { PodExit } from "../../../gen/muster/v1/run_pb.js";
import type { Logger } from "../../support/logger.js";
import {
  cannotStart,
  type Executor,
  type ExecutorEvents,
  NO_OUTPUT,
  type OutputPage,
  type PodHook,
  podKey,
  type Stop,
  stoppedBeforeStart,
} from "../executor.js";
import { ownAccount } from "./accounts.js";
import { Archive, DEFAULT_RETENTION } from "./archive.js";
import { Census } from "./census.js";
import { claimCgroup } from "./cgroups.js";
import { type Launched, type LaunchSettings, launch, prepare } from "./launcher.js";
import { requestOf } from "./meter.js";
import { describeNode, type NodeOptions } from "./node.js";
import { Output } from "./output.js";
import { type PodRecord, readRecord } from "./record.js";
import { chooseAccounts } from "./run-as.js";
import { segmentBytesFor } from "./segments.js";
import { Supervisor } from "./supervisor.js";

const TICK_MS = 250;

export interface ProcessOptions extends NodeOptions {
  readonly logger: Logger;
  /** How much of the end of each stream is kept, at least. */
  readonly outputLimitBytes?: number;
  /** How long a finished pod's output is kept. */
  readonly keepOutputMs?: number;
  readonly hooks?: readonly PodHook[];
  /** "submitter", "self" or a Unix user. */
  readonly runAs?: string;
}

/** A pod that has not exited. It has no supervisor while it is being prepared. */
interface LivePod {
  readonly ref: PodRef;
  /** Emits "change" on new output and at the exit. */
  readonly news: EventEmitter;
  gpus: readonly string[];
  supervisor?: Supervisor;
  /** Its run was replaced, so the server may already have given its GPUs to another pod. */
  replaced?: boolean;
}

export async function openProcessExecutor(
  options: ProcessOptions,
  events: ExecutorEvents,
): Promise<Executor> {
  if (process.platform === "win32") throw new Error("the process executor needs Linux or macOS");
  const { accountFor, soleUser } = await chooseAccounts(options.runAs, options.dir, options.logger);
  const cgroup = claimCgroup(options.logger);
  const { spec, gpus } = await describeNode(options, cgroup ? "cgroup" : "watchdog");
  const executor = new ProcessExecutor(options, events, { ...spec, soleUser }, gpus.ids, {
    host: spec.host,
    ignoreImages: options.ignoreImages ?? false,
    segmentBytes: segmentBytesFor(options.outputLimitBytes),
    gpuEnv: gpus.env,
    hooks: options.hooks ?? [],
    accountFor,
    cgroup,
  });
  await executor.adopt();
  return executor;
}

class ProcessExecutor implements Executor {
  readonly #live = new Map<string, LivePod>();
  readonly #census = new Census();
  readonly #archive: Archive;
  readonly #podsDir: string;
  readonly #logger: Logger;
  #ticker: NodeJS.Timeout | undefined;

  constructor(
    { dir, logger, keepOutputMs = DEFAULT_RETENTION.ageMs }: ProcessOptions,
    private readonly events: ExecutorEvents,
    private readonly node: NodeSpec,
    private readonly gpus: readonly string[],
    private readonly settings: LaunchSettings,
  ) {
    this.#logger = logger;
    this.#podsDir = join(dir, "pods");
    mkdirSync(this.#podsDir, { recursive: true, mode: 0o700 });
    this.#archive = new Archive(join(dir, "finished"), { ...DEFAULT_RETENTION, ageMs: keepOutputMs }, logger);
  }

  async adopt(): Promise<void> {
    const found: [PodRef, PodRecord][] = [];
    for (const key of readdirSync(this.#podsDir)) {
      const record = readRecord(join(this.#podsDir, key));
      // With no record, nothing was ever run.
      if (!record?.assignment.ref) rmSync(join(this.#podsDir, key), { recursive: true, force: true });
      else found.push([record.assignment.ref, record]);
    }
    for (const [ref, { assignment, hookEnv }] of found) {
      const { uid } = await this.settings.accountFor(assignment).catch(ownAccount);
      for (const hook of this.settings.hooks) {
        await hook
          .attach(assignment, uid, hookEnv)
          .catch((err: unknown) =>
            this.#logger.warn({ err, job: ref.jobId }, "a pod was adopted only in part"),
          );
      }
    }
    for (const [ref, record] of found) {
      this.events.adopted(ref);
      this.#supervise(this.#admit(ref), { record });
    }
    this.#tick();
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  nodes(): NodeSpec[] {
    return [this.node];
  }

  start(assignment: Assignment): void {
    if (!assignment.ref) return;
    const pod = this.#admit(assignment.ref);
    this.#start(pod, assignment).catch((error: unknown) => this.#exit(pod, cannotStart(error)));
  }

  stop(ref: PodRef, stop: Stop): void {
    const pod = this.#live.get(podKey(ref));
    if (!pod) return;
    pod.replaced ||= stop.immediately;
    if (pod.supervisor) pod.supervisor.stop(stop);
    else this.#exit(pod, stoppedBeforeStart(stop));
  }

  forget(ref: PodRef): void {
    this.#archive.take(podKey(ref), this.#dirOf(ref));
  }

  async readOutput(ref: PodRef, cursor: bigint, patience: AbortSignal): Promise<OutputPage> {
    for (let pod = this.#live.get(podKey(ref)); pod; pod = this.#live.get(podKey(ref))) {
      const nothing = { chunks: [], cursor, complete: false, truncated: false };
      const page = pod.supervisor?.output.read(cursor, false) ?? nothing;
      if (page.chunks.length > 0 || patience.aborted) return page;
      await once(pod.news, "change", { signal: patience }).catch(() => {});
      if (!pod.supervisor && !this.#isLive(pod)) return { ...nothing, complete: true };
    }
    const dir = [this.#dirOf(ref), this.#archive.pathOf(podKey(ref))].find((path) => existsSync(path));
    const record = dir && readRecord(dir);
    if (!dir || !record) throw new Error(NO_OUTPUT);
    return Output.reopen(dir, record.segmentBytes).read(cursor, true);
  }

  async close(): Promise<void> {
    clearInterval(this.#ticker);
    for (const { supervisor, ref } of this.#live.values()) {
      supervisor?.release();
      this.#detach(ref);
    }
    this.#live.clear();
    await this.#archive.close();
  }

  #dirOf(ref: PodRef): string {
    return join(this.#podsDir, podKey(ref));
  }

  #isLive(pod: LivePod): boolean {
    return this.#live.get(podKey(pod.ref)) === pod;
  }

  #admit(ref: PodRef): LivePod {
    const pod = { ref, news: new EventEmitter().setMaxListeners(0), gpus: [] };
    this.#live.set(podKey(ref), pod);
    return pod;
  }

  async #start(pod: LivePod, assignment: Assignment): Promise<void> {
    const prepared = await prepare(assignment, this.settings);
    const wanted = Math.ceil(Number(requestOf(prepared.pod, GPU)) / 1000);
    while (this.#freeGpus().length < wanted) {
      const dying = [...this.#live.values()].find(({ replaced, gpus }) => replaced && gpus.length > 0);
      if (!dying)
        throw new Error(`it needs ${wanted} GPUs, and the node has ${this.#freeGpus().length} free`);
      await once(dying.news, "change");
    }
    if (!this.#isLive(pod)) return this.#detach(pod.ref);
    const gpus = this.#freeGpus().slice(0, wanted);
    this.#supervise(pod, launch(this.#dirOf(pod.ref), prepared, gpus, this.settings));
  }

  #freeGpus(): string[] {
    const taken = new Set([...this.#live.values()].flatMap(({ gpus }) => gpus));
    return this.gpus.filter((id) => !taken.has(id));
  }

  #supervise(pod: LivePod, launched: Launched | { record: PodRecord }): void {
    pod.gpus = launched.record.start.gpus;
    pod.supervisor = new Supervisor({
      ...launched,
      dir: this.#dirOf(pod.ref),
      census: this.#census,
      logger: this.#logger,
      onOutput: () => pod.news.emit("change"),
      onExit: (exit) => this.#exit(pod, exit),
    });
    this.events.started(pod.ref, launched.record.start);
  }

  #exit(pod: LivePod, exit: PodExit): void {
    this.#detach(pod.ref);
    if (!this.#isLive(pod)) return;
    this.#live.delete(podKey(pod.ref));
    pod.news.emit("change");
    this.events.exited(pod.ref, exit);
  }

  #detach(ref: PodRef): void {
    for (const hook of this.settings.hooks) hook.detach(ref);
  }

  #tick(): void {
    if (this.#live.size === 0) return;
    this.#census.refresh();
    for (const { supervisor } of this.#live.values()) supervisor?.tick(Date.now());
  }
}
