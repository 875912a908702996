import { EventEmitter } from "node:events";
import { build } from "../../domain/wire/build.js";
import {
  type Assignment,
  type PodRef,
  type PodReport,
  PodReportSchema,
} from "../../gen/muster/v1/agent_service_pb.js";
import { Cause, type PodExit, type PodStart } from "../../gen/muster/v1/run_pb.js";
import type { Logger } from "../support/logger.js";
import { type Executor, type ExecutorEvents, podKey, type Stop, stoppedBeforeStart } from "./executor.js";
import { uptimeMs } from "./uptime.js";

/** On a busy node a start is told this much later, so that a short pod costs one report and not two. */
const START_DELAY_MS = 50;

/** The pods that the server has not yet told the agent to forget, and what has happened to each. */
export class Ledger
  extends EventEmitter<{ report: [PodReport]; nodes: []; forgotten: [] }>
  implements ExecutorEvents
{
  readonly #reports = new Map<string, PodReport>();
  readonly #endedAtMs = new WeakMap<PodExit, number>();
  readonly #untold: PodReport[] = [];
  #refusal: Stop | undefined;

  constructor(private readonly logger: Logger) {
    super();
  }

  get size(): number {
    return this.#reports.size;
  }

  reports(): PodReport[] {
    return [...this.#reports.values()].map((report) => this.#aged(report));
  }

  adopted(ref: PodRef): void {
    this.#reportOf(ref);
  }

  started(ref: PodRef, start: PodStart): void {
    this.logger.debug({ job: ref.jobId, pod: ref.pod }, "a pod started");
    const report = Object.assign(this.#reportOf(ref), { start });
    // The other ranks of a gang wait for the start of its leader.
    if (this.size === 1 || start.rendezvous) this.emit("report", report);
    else if (this.#untold.push(report) === 1) setTimeout(() => this.#tellStarts(), START_DELAY_MS).unref();
  }

  exited(ref: PodRef, exit: PodExit): void {
    this.logger.debug({ job: ref.jobId, pod: ref.pod, failure: exit.message }, "a pod exited");
    this.#endedAtMs.set(exit, uptimeMs() - exit.lateMs);
    this.emit("report", Object.assign(this.#reportOf(ref), { exit }));
  }

  nodesChanged(): void {
    this.emit("nodes");
  }

  assign(executor: Executor, assignment: Assignment): void {
    const { ref } = assignment;
    if (!ref || this.#reports.has(podKey(ref))) return;
    this.#reportOf(ref);
    if (this.#refusal) this.exited(ref, stoppedBeforeStart(this.#refusal));
    else executor.start(assignment);
  }

  stop(executor: Executor, ref: PodRef, stop: Stop): void {
    const report = this.#reports.get(podKey(ref));
    if (!report) this.exited(ref, stoppedBeforeStart(stop));
    else if (report.exit) this.emit("report", this.#aged(report));
    else executor.stop(ref, stop);
  }

  /** Stops every pod, and any that is assigned from now on. */
  evict(executor: Executor, stop: Stop): void {
    this.#refusal = stop;
    for (const { ref, exit } of this.reports()) if (ref && !exit) executor.stop(ref, stop);
  }

  forget(executor: Executor, ref: PodRef): void {
    const report = this.#reports.get(podKey(ref));
    if (!report) return;
    if (!report.exit) {
      // Its exit will be reported, and forgotten in turn.
      executor.stop(ref, { cause: Cause.CANCELLED, message: "the run is over", immediately: true });
      return;
    }
    this.#reports.delete(podKey(ref));
    executor.forget(ref);
    this.emit("forgotten");
  }

  /** An exit that is told again says how long ago it now is. */
  #aged(report: PodReport): PodReport {
    const { exit } = report;
    if (exit) exit.lateMs = uptimeMs() - (this.#endedAtMs.get(exit) ?? uptimeMs());
    return report;
  }

  #tellStarts(): void {
    for (const report of this.#untold.splice(0)) if (!report.exit) this.emit("report", report);
  }

  #reportOf(ref: PodRef): PodReport {
    const key = podKey(ref);
    const report = this.#reports.get(key) ?? build(PodReportSchema, { ref });
    this.#reports.set(key, report);
    return report;
  }
}
