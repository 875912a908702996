// What an assignment gains for a job from sbatch, srun or salloc.
import { CPU, GPU, parseResources } from "../../../domain/capacity/resources.js";
import { fillFileName, slurmVariables } from "../../../domain/jobs/slurm.js";
import type { StartOrder } from "../../../domain/workflows/orders.js";
import { OpenMode, type SlurmJob } from "../../../gen/muster/v1/spec_pb.js";
import type { NumberedSubmission } from "../../../projections/queries/jobs.js";

export interface SlurmParts {
  readonly variables: Record<string, unknown>;
  readonly outputPath: string;
  /** As Assignment.spec has it: `error` in the form of Pod.output_path, and the mode of this run. */
  readonly slurm: SlurmJob;
}

export function slurmParts(
  order: StartOrder,
  { number, queue, spec }: NumberedSubmission,
): SlurmParts | undefined {
  if (!spec?.slurm) return undefined;
  const { name, array, slurm } = spec;
  const { node, rank, attempt, place } = order;
  const held = order.holds ?? spec.pods[rank]?.requests ?? {};
  const pathOf = (pattern: string): string =>
    rank === 0
      ? fillFileName(pattern, { number, name, array, user: slurm.user, node }).replaceAll("%", "%%")
      : "";
  return {
    variables: {
      ...slurmVariables({ number, name, queue, array, slurm, attempt, nodes: place?.nodes ?? [node] }),
      ...{ SLURMD_NODENAME: node, SLURM_NODEID: rank, SLURM_PROCID: 0, SLURM_LOCALID: 0 },
      SLURM_CPUS_ON_NODE: Math.floor(Number(parseResources(held, "holds").get(CPU) ?? 0n) / 1000),
      ...(held[GPU] && { SLURM_GPUS_ON_NODE: held[GPU] }),
    },
    outputPath: pathOf(slurm.output),
    slurm: {
      ...slurm,
      error: pathOf(slurm.error),
      openMode: slurm.openMode || (attempt === 1 ? OpenMode.TRUNCATE : OpenMode.APPEND),
    },
  };
}
