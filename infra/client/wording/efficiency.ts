// What a job's latest run used, against what it asked for.
import { parseQuantity } from "../../../domain/capacity/quantity.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { msOf } from "../../support/time.js";
import { bytesText } from "../../support/words.js";

const HEADROOM = 1.25;
const MEMORY_STEP_MIB = 256;
/** A shorter run is mostly its start. */
const LEAST_ADVISED_MS = 1_000;

export function amountIn(quantity = "0"): number {
  return Number(parseQuantity(quantity)?.nanos ?? 0n) / 1e9;
}

export function loadText(load: number | undefined): string {
  return load === undefined ? "?" : `${Math.round(100 * load)}%`;
}

/** The figures are those of the run's busiest pod, since every rank gets the same request. */
export function efficiencyOf({ runs, spec, state }: Job): Record<string, string | string[]> {
  const run = runs.at(-1);
  const exits = run?.pods.flatMap(({ exit }) => (exit?.use ? exit : [])) ?? [];
  if (!run?.startTime || !run.endTime || exits.length === 0) return {};
  const most = (values: (number | undefined)[]): number | undefined =>
    values.includes(undefined) ? undefined : Math.max(...(values as number[]));
  const asked = (resource: string): number =>
    Math.max(...(spec?.pods ?? []).map(({ requests }) => amountIn(requests[resource])));
  const [cpus, gpuLoad] = [
    most(exits.map(({ use }) => use?.cpus)),
    most(exits.map(({ use }) => use?.gpuLoad)),
  ];
  const bytes = most(exits.map(({ peakMemoryBytes }) => Number(peakMemoryBytes))) ?? 0;
  const gpuBytes = most(exits.map(({ use }) => Number(use?.peakGpuMemoryBytes))) ?? 0;
  const [askedCpus, askedBytes] = [asked("cpu"), asked("memory")];
  const heldBytes = askedBytes || Math.max(...run.pods.map(({ holds }) => amountIn(holds.memory)));
  const used = [
    cpus !== undefined &&
      askedCpus > 0 &&
      `CPU ${loadText(cpus / askedCpus)}: ${cpus.toFixed(2)} of ${askedCpus}`,
    bytes > 0 &&
      heldBytes > 0 &&
      `memory ${loadText(bytes / heldBytes)}: ${bytesText(bytes)} of ${askedBytes ? "" : "its share of "}${bytesText(heldBytes)}`,
    gpuLoad !== undefined && `GPU load ${loadText(gpuLoad)}, with at most ${bytesText(gpuBytes)} on a GPU`,
  ];
  const enoughCpus = Math.max(1, Math.ceil((cpus ?? askedCpus) * HEADROOM));
  const enoughMib = MEMORY_STEP_MIB * Math.ceil((bytes * HEADROOM) / 2 ** 20 / MEMORY_STEP_MIB);
  const better = [
    enoughCpus < askedCpus && `--cpu ${enoughCpus}`,
    bytes > 0 && enoughMib * 2 ** 20 * HEADROOM < askedBytes && `--memory ${enoughMib}Mi`,
    gpuLoad === 0 && gpuBytes < 2 ** 27 && "no GPU",
  ];
  // A run that failed may have stopped before it needed what it asked for.
  const isTelling =
    state === JobState.SUCCEEDED && msOf(run.endTime) - msOf(run.startTime) >= LEAST_ADVISED_MS;
  return {
    Efficiency: used.flatMap((text) => text || []),
    "Would fit in": isTelling ? better.filter(Boolean).join(" ") : "",
  };
}

/** Takes an index or a UUID. A bare index would read as a count. */
export const gpuText = (name: string): string => (/^\d/.test(name) ? `#${name}` : name);
