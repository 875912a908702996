import { createHash } from "node:crypto";
import { hostname } from "node:os";
import { create } from "@bufbuild/protobuf";
import { CPU, MEMORY } from "../../../domain/capacity/resources.js";
import { type NodeSpec, NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { readIfThere } from "../files.js";
import { detectCapacity } from "./capacity.js";

export interface NodeOptions {
  readonly dir: string;
  /** The host name by default. */
  readonly node?: string;
  /** How other nodes reach this one. The host name by default. */
  readonly advertise?: string;
  /** Quantities, in place of what is detected. */
  readonly cpu?: string;
  readonly memory?: string;
  readonly resources?: Readonly<Record<string, string>>;
  readonly labels?: Readonly<Record<string, string>>;
  readonly accelerator?: string;
  readonly slice?: string;
}

/** Kubernetes' names for what Node calls `process.arch`, where they differ. */
const ARCHITECTURES: Partial<Record<string, string>> = { x64: "amd64", ppc64: "ppc64le" };

/** Hashed, as machine-id(5) asks. The host name tells apart machines made from one image. */
function machineId(): string {
  const id = readIfThere("/etc/machine-id")?.trim();
  return id ? createHash("sha256").update(`muster/${hostname()}/${id}`).digest("hex").slice(0, 32) : "";
}

/** Without its GPUs. */
export function describeNode(options: NodeOptions, enforcement: "cgroup" | "watchdog"): NodeSpec {
  const { dir, cpu, memory, accelerator, slice } = options;
  const given = { ...options.resources, ...(cpu && { [CPU]: cpu }), ...(memory && { [MEMORY]: memory }) };
  return create(NodeSpecSchema, {
    name: options.node ?? hostname(),
    host: options.advertise ?? hostname(),
    resources: detectCapacity(dir, given),
    labels: {
      "kubernetes.io/os": process.platform,
      "kubernetes.io/arch": ARCHITECTURES[process.arch] ?? process.arch,
      ...options.labels,
    },
    machineId: machineId(),
    bootId: readIfThere("/proc/sys/kernel/random/boot_id")?.trim(),
    executor: "process",
    takesFiles: true,
    enforcement,
    accelerator,
    slice,
  });
}
