import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Assignment, PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import { type OutputPage, podKey, type Reading } from "../executor.js";
import { UseMeter } from "../gpus/use.js";
import { PODS_DIR, type ToSupervisor } from "../supervisor/protocol.js";
import type { Preparing } from "./launcher.js";
import { readPage } from "./reading.js";
import type { PodRecord } from "./record.js";
import { memoryLimitOf } from "./requests.js";
import type { MemoryUse } from "./shortage.js";
import type { Link, Supervisors } from "./supervisors.js";
import type { OutputFile, Scratch } from "./user-files.js";

/** The agent's view of a pod whose exit it has not told. */
export class LivePod implements Preparing, MemoryUse {
  readonly key: string;
  readonly dir: string;
  readonly requestedBytes: number;
  readonly shareBytes: number;
  readonly use = new UseMeter();
  usedBytes = 0;
  phase: "preparing" | "launched" | "started" | "exiting" | "gone" = "preparing";
  /** Absent while the pod is being prepared. */
  record: PodRecord | undefined;
  outputFile: OutputFile | undefined;
  scratch: Scratch | undefined;
  /** It is being killed, and the server may already have given its GPUs to another pod. */
  isDoomed = false;
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #unsent: ToSupervisor[] = [];

  constructor(
    readonly ref: PodRef,
    assignment: Assignment,
    agentDir: string,
    private readonly supervisors: Supervisors,
  ) {
    this.key = podKey(ref);
    this.dir = join(agentDir, PODS_DIR, this.key);
    // A pod with a node to itself gets all of it, and not only the least that it asked for.
    if (assignment.pod?.exclusive) Object.assign(assignment.pod.requests, assignment.holds);
    this.requestedBytes = memoryLimitOf(assignment.pod);
    this.shareBytes = memoryLimitOf({ requests: assignment.holds });
  }

  /** The message waits if no supervisor has the pod yet. */
  send(message: ToSupervisor): void {
    const holder = this.supervisors.holderOf(this.key);
    if (holder) holder.send(message);
    else this.#unsent.push(message);
  }

  entrust(supervisor: Link, first: ToSupervisor): void {
    for (const message of [first, ...this.#unsent.splice(0)]) supervisor.send(message);
  }

  /** Call at the start, on new output and once the pod is gone. */
  noteChange(): void {
    this.#news.emit("change");
  }

  async untilChange(signal?: AbortSignal): Promise<void> {
    await once(this.#news, "change", { signal }).catch(() => {});
  }

  /** Waits for output until `patience` ends. Gives an empty page that is not complete if the pod goes meanwhile. */
  async read(cursor: bigint, patience: AbortSignal, reading: Reading): Promise<OutputPage> {
    const { key } = this;
    if (reading.attached && this.record?.assignment.attached)
      this.send({ kind: "hold", key, cursor: `${cursor}` });
    let page: OutputPage = { chunks: [], cursor, complete: false, truncated: false };
    for (let wanted = reading; this.phase !== "gone"; wanted = {}) {
      if (this.record && existsSync(this.dir))
        page = readPage(this.dir, page.cursor, wanted, this.record.segmentBytes);
      if (page.chunks.length > 0 || patience.aborted) return page;
      if (this.record) this.send({ kind: "watch", key, cursor: `${page.cursor}` });
      await this.untilChange(patience);
    }
    return { ...page, complete: !this.record };
  }
}
