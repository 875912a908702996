import { create } from "@bufbuild/protobuf";
import { type PodRef, type PodUse, PodUseSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { type RunUse, RunUseSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Reading } from "./tool.js";

interface Time {
  readonly cpuMs: number;
  readonly wallMs: number;
}

/** Follows what one pod uses. It keeps sums and no samples, so a long run costs no more than a short one. */
export class UseMeter {
  /** As the supervisor last counted, and as it had at the last sample. */
  #time: Time | undefined;
  #sampledTime: Time | undefined;
  #cpus: number | undefined;
  #loads = { sum: 0, count: 0 };
  #peakGpuBytes = 0;
  #idleSinceMs: number | undefined;

  noteTime(cpuMs: number): void {
    this.#time = { cpuMs, wallMs: performance.now() };
    this.#sampledTime ??= this.#time;
  }

  /** `readings` has one for each of the pod's GPUs. */
  sample(ref: PodRef, memoryBytes: number, readings: readonly (Reading | undefined)[]): PodUse {
    const [nowMs, from, to] = [performance.now(), this.#sampledTime, this.#time];
    if (from && to && from !== to) this.#cpus = (to.cpuMs - from.cpuMs) / (to.wallMs - from.wallMs);
    this.#sampledTime = to;
    const loads = readings.flatMap((reading) => reading?.load ?? []);
    const isKnown = loads.length > 0 && loads.length === readings.length;
    const gpuLoad = isKnown ? loads.reduce((sum, load) => sum + load) / loads.length : undefined;
    const gpuBytes = Math.max(0, ...readings.map((reading) => reading?.usedBytes ?? 0));
    if (gpuLoad !== undefined) this.#loads = { sum: this.#loads.sum + gpuLoad, count: this.#loads.count + 1 };
    this.#peakGpuBytes = Math.max(this.#peakGpuBytes, gpuBytes);
    // A GPU whose load is unknown is never idle.
    this.#idleSinceMs = gpuLoad === 0 ? (this.#idleSinceMs ?? nowMs) : undefined;
    return create(PodUseSchema, {
      ref,
      cpus: this.#cpus,
      memoryBytes: BigInt(Math.round(memoryBytes)),
      gpuLoad,
      gpuMemoryBytes: BigInt(Math.round(gpuBytes)),
      idleSeconds: Math.floor((nowMs - (this.#idleSinceMs ?? nowMs)) / 1000),
    });
  }

  summary(time: Time | undefined): RunUse {
    const { sum, count } = this.#loads;
    return create(RunUseSchema, {
      cpus: time?.wallMs ? time.cpuMs / time.wallMs : undefined,
      gpuLoad: count > 0 ? sum / count : undefined,
      peakGpuMemoryBytes: BigInt(Math.round(this.#peakGpuBytes)),
    });
  }
}
