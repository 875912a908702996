import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { mayRunTwice } from "../../../domain/workflows/silent-nodes.js";
import { Cause, type PodExit, type PodStart } from "../../../gen/muster/v1/run_pb.js";
import type { Logger } from "../../support/logger.js";
import { cannotStart, messageOf, type OutputPage, type Stop, stoppedBeforeStart } from "../executor.js";
import { Output } from "../process/output.js";
import { type Api, alreadyExists, collectionPath, hasStatus, isRefusal } from "./api.js";
import { expose, type IngressSettings, withdraw } from "./exposure.js";
import { LogCopy } from "./logs.js";
import { type Origin, type Place, placeOf, podManifest } from "./manifest.js";
import { type RunRecord, writeRun } from "./record.js";
import { startOf } from "./start.js";
import {
  begunContainers,
  deletedFromOutside,
  exitOf,
  hasEnded,
  leftToOthers,
  obstacleOf,
  outstays,
  wasCutShort,
} from "./status.js";

const LOOK_EVERY_MS = 1_000;
const LONGEST_RETRY_MS = 10_000;
/** How soon a log's stream that broke is opened again, with no reader. */
const COPY_LOGS_EVERY_MS = 5_000;
const LAST_COPY_TRIES = 3;

export interface RunSettings extends IngressSettings, Origin {
  readonly api: Api;
  readonly startTimeoutMs: number;
  readonly logger: Logger;
  hostOf(node: string): string;
}

/** Takes one pod from its creation to its deletion. Each step can be repeated, by this agent or the next. */
export class PodRun {
  readonly place: Place;
  readonly #path: string;
  readonly #output: Output;
  readonly #logs: LogCopy;
  #pod: V1Pod | undefined;
  #gone = false;
  /** The watch may have missed the pod's whole life. */
  #inDoubt: boolean;
  #deletion: "graceful" | "quick" | undefined;
  #copiedMs = 0;
  #hasToldOfSilence = false;
  #lastCopyTries = 0;
  #news = new AbortController();

  constructor(
    private readonly dir: string,
    readonly record: RunRecord,
    private readonly settings: RunSettings,
  ) {
    this.place = placeOf(record.assignment);
    this.#path = `${collectionPath("pods", this.place.namespace)}/${this.place.name}`;
    this.#output = Output.reopen(dir, record.segmentBytes);
    this.#logs = new LogCopy(settings.api, this.#path, dir, this.#output);
    this.#inDoubt = record.created ?? false;
  }

  /** Gives the exit once the pod is cleared away, or nothing if the agent closes first. */
  async follow(onStart: (start: PodStart) => void): Promise<PodExit | undefined> {
    const { api, logger } = this.settings;
    if (this.record.start) onStart(this.record.start);
    for (let failures = 0; !api.signal.aborted; ) {
      this.#news = new AbortController();
      try {
        if (!this.record.exit) await this.#step(onStart);
        if (this.record.exit) return await this.#clearAway(this.record.exit);
        failures = 0;
      } catch (error) {
        if (api.signal.aborted) break;
        const problem = messageOf(error);
        if (failures++ === 0)
          logger.warn({ pod: this.place.name, problem }, "a pod's next step failed; trying again");
      }
      const pauseMs = Math.min(LOOK_EVERY_MS * (1 + failures), LONGEST_RETRY_MS);
      if (!api.signal.aborted) await sleep(pauseMs, undefined, { signal: this.#news.signal }).catch(() => {});
    }
    return undefined;
  }

  wake(): void {
    this.#news.abort();
  }

  observe(pod: V1Pod | undefined, gone = false): void {
    // After a broken watch, the deletion and the exit that it caused are seen together.
    if (pod && !this.record.stop && wasCutShort(pod)) this.#halt(deletedFromOutside(pod));
    this.#pod = pod ?? this.#pod;
    this.#gone ||= gone;
    // A job that exits cleanly on SIGTERM has not thereby finished, so this is noted before it does.
    if ((gone || pod?.metadata?.deletionTimestamp) && !this.record.stop) this.#halt(deletedFromOutside(pod));
    this.wake();
  }

  doubt(): void {
    this.#inDoubt = true;
    this.wake();
  }

  stop(stop: Stop): void {
    this.record.cancelled ||= stop.cause === Cause.CANCELLED && !stop.mayRunAgain;
    this.#halt(stop);
    this.wake();
  }

  /** Undefined once the pod has ended, since its directory may then be moved to the archive. */
  async readOutput(
    cursor: bigint,
    patience: AbortSignal,
    tailLines?: number,
  ): Promise<OutputPage | undefined> {
    if (tailLines !== undefined && !this.record.exit) {
      await this.#copyLogs().catch(() => {});
      return this.record.exit ? undefined : this.#output.read(this.#output.cursorOfLast(tailLines), false);
    }
    const waits = !patience.aborted;
    for (let fetched = false; !this.record.exit; fetched = true) {
      const page = this.#output.read(cursor, false);
      if (page.chunks.length > 0 || (fetched && patience.aborted)) return page;
      if (fetched) await sleep(LOOK_EVERY_MS, undefined, { signal: patience }).catch(() => {});
      this.settings.api.signal.throwIfAborted();
      await this.#copyLogs().catch((error: unknown) => {
        if (!waits && cursor === 0n) throw new Error(`Kubernetes gave no output: ${messageOf(error)}`);
      });
    }
    return undefined;
  }

  /** The first reason stands, and a pod that has already ended keeps its own result. */
  #halt(stop: Stop): void {
    const { record } = this;
    if (record.exit || hasEnded(this.#pod)) return;
    record.stop = { ...(record.stop ?? stop), immediately: stop.immediately || !!record.stop?.immediately };
    try {
      this.#save({});
    } catch (err) {
      this.settings.logger.warn({ err, pod: this.place.name }, "why a pod is stopped could not be saved");
    }
  }

  #save(changes: Partial<RunRecord>): void {
    writeRun(this.dir, { ...this.record, ...changes });
    Object.assign(this.record, changes);
  }

  get #overdue(): string | undefined {
    const { startTimeoutMs } = this.settings;
    return Date.now() > this.record.assignedMs + startTimeoutMs ? `${startTimeoutMs / 1000} s` : undefined;
  }

  async #step(onStart: (start: PodStart) => void): Promise<void> {
    const { record } = this;
    if (!record.created) await this.#create();
    if (!record.created) return;
    if (this.#inDoubt) await this.#lookUp();
    if (this.#pod && !record.exposed && !record.stop) await this.#expose(this.#pod);
    const pod = this.#pod;
    if (pod && !record.start) this.#noteStart(pod, onStart);
    const obstacle =
      pod && !record.stop && (obstacleOf(pod, this.#overdue) ?? leftToOthers(pod, record.assignment.pod));
    if (obstacle) this.#halt(obstacle);
    if (hasEnded(pod) || this.#gone || (pod && this.#abandons(pod))) {
      if (pod === this.#pod) await this.#conclude();
      return;
    }
    if (record.stop || Date.now() > this.#copiedMs + COPY_LOGS_EVERY_MS) {
      // A deleted pod takes its logs with it. A node that does not give them must not hold up the stop.
      await Promise.race([this.#copyLogs().catch(() => {}), sleep(LOOK_EVERY_MS, undefined, { ref: false })]);
    }
    if (record.stop) await this.#delete(record.stop.immediately ? "quick" : "graceful");
  }

  /** A pod on a silent node may still be running, so its job must not start again unless its owner said that it may. */
  #abandons(pod: V1Pod): boolean {
    if (!outstays(pod, Date.now())) return false;
    const { cancelled, assignment } = this.record;
    if (cancelled || (assignment.spec && mayRunTwice(assignment.spec))) return true;
    const note = `Node ${assignment.node} does not confirm that the pod has stopped. If the node is dead, delete it or the pod with kubectl delete --force\n`;
    if (!this.#hasToldOfSilence) this.#output.append(Buffer.from(note), true);
    this.#hasToldOfSilence = true;
    return false;
  }

  async #create(): Promise<void> {
    const { api } = this.settings;
    const { assignment, stop } = this.record;
    try {
      // An earlier try may have got through without an answer.
      const created = stop
        ? await api.find<V1Pod>(this.#path)
        : await api.call<V1Pod>(
            "POST",
            collectionPath("pods", this.place.namespace),
            podManifest(assignment, this.settings).pod,
          );
      this.#pod ??= created;
      this.#save(stop && !created ? { exit: stoppedBeforeStart(stop) } : { created: true });
    } catch (error) {
      if (alreadyExists(error)) {
        this.#inDoubt = true;
        return this.#save({ created: true });
      }
      if (isRefusal(error))
        return this.#save({ exit: cannotStart(`Kubernetes refused its pod: ${messageOf(error)}`) });
      const message = `its pod could not be created in ${this.#overdue}: ${messageOf(error)}`;
      if (this.#overdue && !stop && !api.signal.aborted)
        this.stop({ cause: Cause.EVICTED, message, immediately: true });
      throw error;
    }
  }

  async #lookUp(): Promise<void> {
    const found = await this.settings.api.find<V1Pod>(this.#path);
    this.#inDoubt = false;
    // What the watch has brought meanwhile may be newer.
    if (!found) this.observe(undefined, true);
    else if (!this.#pod) this.observe(found);
  }

  async #expose(pod: V1Pod): Promise<void> {
    const { api, hostOf } = this.settings;
    const { assignment } = this.record;
    try {
      this.#save({
        exposed: await expose(api, assignment, pod, { ...this.settings, nodeHost: hostOf(assignment.node) }),
      });
    } catch (error) {
      if (api.signal.aborted || (!isRefusal(error) && !this.#overdue)) throw error;
      const message = `Kubernetes refused its service or ingress: ${messageOf(error)}`;
      this.#halt({ cause: Cause.CANNOT_START, message, immediately: true });
    }
  }

  #noteStart(pod: V1Pod, onStart: (start: PodStart) => void): void {
    const start = startOf(this.record, pod, this.settings);
    if (!start) return;
    this.#save({ start });
    onStart(start);
  }

  async #copyLogs(): Promise<void> {
    const begun = begunContainers(this.#pod);
    if (begun.length > 0) this.#copiedMs = Date.now();
    if (!this.#gone && !this.record.exit) await this.#logs.catchUp(begun);
  }

  async #delete(manner: "graceful" | "quick"): Promise<void> {
    if (this.#deletion === manner || (!this.#deletion && this.#isDeletedFromOutside())) return;
    // With 0 seconds, the API server would drop the pod without waiting for its processes to end.
    await this.settings.api.remove(this.#path, manner === "quick" ? { gracePeriodSeconds: 1 } : {});
    this.#deletion = manner;
  }

  /** Whoever did so chose the grace period. */
  #isDeletedFromOutside(): boolean {
    return this.record.stop?.cause === Cause.EVICTED && !!this.#pod?.metadata?.deletionTimestamp;
  }

  async #conclude(): Promise<void> {
    try {
      await this.#logs.finish(this.#gone ? [] : begunContainers(this.#pod));
    } catch (error) {
      const isThere = !hasStatus(error, 404);
      if (this.settings.api.signal.aborted || (isThere && ++this.#lastCopyTries < LAST_COPY_TRIES))
        throw error;
      if (isThere)
        this.#output.append(Buffer.from(`Kubernetes gave no more output: ${messageOf(error)}\n`), true);
    }
    const exit = exitOf(this.#pod, this.record.stop);
    if (exit.cause !== Cause.UNSPECIFIED) exit.outputTail = this.#output.tail();
    this.#save({ exit });
  }

  async #clearAway(exit: PodExit): Promise<PodExit> {
    const { api, logger } = this.settings;
    if (!this.record.created) return exit;
    const leave = (error: unknown): void => {
      if (!isRefusal(error)) throw error;
      logger.warn({ pod: this.place.name, problem: messageOf(error) }, "a finished pod was not cleared away");
    };
    if (this.record.assignment.spec?.exposures.length) await withdraw(api, this.place).catch(leave);
    // A pod that has ended has no process to wait for.
    const options = hasEnded(this.#pod) ? { gracePeriodSeconds: 0 } : {};
    if (!this.#gone) await api.remove(this.#path, options).catch(leave);
    return exit;
  }
}
