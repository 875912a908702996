import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { PodUse } from "../../../gen/muster/v1/agent_service_pb.js";
import { type UsePoint, UsePointSchema } from "../../../gen/muster/v1/usage_service_pb.js";

export const MAX_POINTS = 100;

/** `weight` is the part of the merged point that `next` stands for. */
type Merge = (known: number, next: number, weight: number) => number;

const latest: Merge = (_, next) => next;
const mean: Merge = (known, next, weight) => known + (next - known) * weight;
const peak: Merge = (known, next) => Math.max(known, next);

/** For a point's seconds since the first sample, CPUs, memory, GPU load and GPU memory. NaN is not measured. */
const MERGES = [latest, mean, peak, mean, peak];
const WIDTH = MERGES.length;

/** One pod's samples in a fixed space: when the points run out, each pair becomes one. */
export class UseHistory {
  readonly #values = new Float32Array(MAX_POINTS * WIDTH).fill(Number.NaN);
  #firstMs: number | undefined;
  #samples = 0;
  #samplesPerPoint = 1;

  add(nowMs: number, { cpus, memoryBytes, gpuLoad, gpuMemoryBytes }: PodUse): void {
    this.#firstMs ??= nowMs;
    if (this.#samples === MAX_POINTS * this.#samplesPerPoint) this.#halve();
    const sample = [(nowMs - this.#firstMs) / 1000, cpus, memoryBytes, gpuLoad, gpuMemoryBytes || undefined];
    const [point, earlier] = [
      Math.floor(this.#samples / this.#samplesPerPoint),
      this.#samples % this.#samplesPerPoint,
    ];
    this.#merge(point, sample.map(Number), 1 / (earlier + 1));
    this.#samples++;
  }

  points(): UsePoint[] {
    return Array.from({ length: Math.ceil(this.#samples / this.#samplesPerPoint) }, (_, point) => {
      const values = this.#read(point).map((value) => (Number.isNaN(value) ? undefined : value));
      const [seconds = 0, cpus, memoryBytes, gpuLoad, gpuMemoryBytes] = values;
      const time = timestampFromMs(Math.round((this.#firstMs ?? 0) + seconds * 1000));
      return create(UsePointSchema, { time, cpus, memoryBytes, gpuLoad, gpuMemoryBytes });
    });
  }

  #read(point: number): number[] {
    return [...this.#values.subarray(point * WIDTH, (point + 1) * WIDTH)];
  }

  #merge(point: number, sample: readonly number[], weight: number): void {
    const merged = this.#read(point).map((known, column) => {
      const next = sample[column] ?? Number.NaN;
      if (Number.isNaN(next)) return known;
      return Number.isNaN(known) ? next : (MERGES[column] ?? latest)(known, next, weight);
    });
    this.#values.set(merged, point * WIDTH);
  }

  #halve(): void {
    for (let point = 0; point < MAX_POINTS / 2; point++) {
      this.#values.set(this.#read(2 * point), point * WIDTH);
      this.#merge(point, this.#read(2 * point + 1), 1 / 2);
    }
    this.#values.fill(Number.NaN, (MAX_POINTS / 2) * WIDTH);
    this.#samplesPerPoint *= 2;
  }
}
