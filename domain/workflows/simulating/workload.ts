import { create } from "@bufbuild/protobuf";
import { type NodeSpec, NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { type NewJob, NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import type { PriorityClass, Queue } from "../../../gen/muster/v1/queue_pb.js";
import { type Pod, PodSchema } from "../../../gen/muster/v1/spec_pb.js";
import { CPU } from "../../capacity/resources.js";

/** What a log says of a job. */
export interface Logged {
  readonly id: string;
  readonly owner: string;
  readonly submitMs: number;
  /** Only the simulated clock sees this. */
  readonly runMs: number;
  /** When it really started, if the log tells. */
  readonly startMs: number | undefined;
}

export interface LoggedJob extends Logged {
  readonly job: NewJob;
}

export interface Workload {
  readonly jobs: readonly LoggedJob[];
  readonly nodes: readonly { readonly cluster: string; readonly spec: NodeSpec }[];
  readonly queues: readonly Queue[];
  readonly classes: readonly PriorityClass[];
}

/** A job in another scheduler's log. A count of 0 is unknown. */
export interface ForeignJob extends Logged {
  readonly queue: string;
  readonly nodes: number;
  readonly cpus: number;
  /** 0 for none. */
  readonly limitSeconds: number;
}

/** How many jobs are not simulated, by the reason. */
export class Omissions extends Map<string, number> {
  add(reason: string): void {
    this.set(reason, (this.get(reason) ?? 0) + 1);
  }
}

export interface Machine {
  readonly nodes: number;
  readonly cpusPerNode?: number | undefined;
}

/** Each job becomes a gang of whole nodes. It goes to the default queue, unless `queues` has its own. */
export function onMachine(
  foreign: readonly ForeignJob[],
  { nodes, cpusPerNode }: Machine,
  queues: readonly Queue[],
  omissions: Omissions,
): Workload {
  const resources = { [CPU]: String(cpusPerNode ?? 1) };
  const pods = new Map<number, Pod>();
  const jobs = foreign.flatMap(({ queue, limitSeconds: deadlineSeconds, cpus, ...logged }) => {
    const size =
      logged.nodes > 0 && !cpusPerNode
        ? logged.nodes
        : Math.max(logged.nodes, Math.ceil(cpus / (cpusPerNode ?? 1)));
    if (size === 0 || size > nodes) {
      omissions.add(size === 0 ? "with no processors" : "larger than the machine");
      return [];
    }
    const containers = [{ name: "main", command: ["true"] }];
    const pod =
      pods.get(deadlineSeconds) ?? create(PodSchema, { containers, requests: resources, deadlineSeconds });
    pods.set(deadlineSeconds, pod);
    const own = queues.some(({ name }) => name === queue) ? queue : "";
    return {
      ...logged,
      job: create(NewJobSchema, { queue: own, spec: { pods: Array<Pod>(size).fill(pod) } }),
    };
  });
  const nodeAt = (_: unknown, index: number) => ({
    cluster: "simulated",
    spec: create(NodeSpecSchema, { name: `node-${index + 1}`, resources }),
  });
  return { jobs, nodes: Array.from({ length: nodes }, nodeAt), queues, classes: [] };
}
