// From a job's options to what it holds on each node.

import { HOSTNAME_LABEL } from "../../../domain/capacity/filters.js";
import { CPU, fitsIn, GPU, MEMORY, parseResources } from "../../../domain/capacity/resources.js";
import { expandHosts } from "../../../domain/jobs/host-list.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { plural } from "../../../domain/text.js";
import type { NodeSpec } from "../../../gen/muster/v1/capacity_pb.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { parseCount, parseMemory } from "../../../infra/formats/slurm/values.js";
import { pairsText } from "../../../infra/support/words.js";

const GPU_PRODUCT_LABEL = "nvidia.com/gpu.product";
const MAX_NODES = 4_096;

/** What a job or a step asks for. */
export interface Shape {
  readonly nodes: number | undefined;
  readonly tasks: number | undefined;
  readonly tasksPerNode: number | undefined;
  readonly cpusPerTask: number | undefined;
  readonly gpus: number | undefined;
  readonly gpusPerNode: number | undefined;
  readonly gpusPerTask: number | undefined;
  readonly gpuTypes: string[];
  /** Other generic resources, for each node. */
  readonly resources: Record<string, string>;
  readonly only: string[];
  readonly not: string[];
}

export function shapeOf(options: Options): Shape {
  const [gpuTypes, resources] = [[] as string[], {} as Record<string, string>];
  function gpusIn(text: string): number {
    const [, type, count = ""] = /^(?:([^:,]+):)?([^:]*)$/.exec(text) ?? [];
    if (type) gpuTypes.push(type);
    return parseCount(count, 0);
  }
  function gresIn(text: string): number | undefined {
    let gpus = /^none$/i.test(text) ? 0 : undefined;
    for (const item of gpus === 0 ? [] : text.replace(/gres[:/]/g, "").split(",")) {
      const [name = "", ...rest] = (/:\d+$/.test(item) ? item : `${item}:1`).split(":");
      if (name !== "gpu") resources[name] = String(parseCount(rest.join(":"), 0));
      else if (gpus === undefined) gpus = gpusIn(rest.join(":"));
      else throw invalid("", "can ask for one kind of GPU");
    }
    return gpus;
  }
  const count = (name: string): number | undefined => options.read(name, parseCount);
  const [gres, perNode] = [options.read("gres", gresIn), options.read("gpus-per-node", gpusIn)];
  return {
    // Of a range, Slurm may give the least too.
    nodes: options.read("nodes", (text) => parseCount(text.replace(/-\d+$/, ""))),
    tasks: count("ntasks"),
    tasksPerNode: count("ntasks-per-node"),
    cpusPerTask: count("cpus-per-task"),
    gpus: options.read("gpus", gpusIn),
    gpusPerNode:
      options.last("gres", "gpus-per-node")?.name === "gres" ? (gres ?? perNode) : (perNode ?? gres),
    gpusPerTask: options.read("gpus-per-task", gpusIn),
    gpuTypes,
    resources,
    only: options.read("nodelist", expandHosts) ?? [],
    not: options.read("exclude", expandHosts) ?? [],
  };
}

/** The part of `total` for the one at `index` of `count`. The first ones take what is left over. */
export function shareOf(total: number, count: number, index: number): number {
  return Math.floor(total / count) + Number(index < total % count);
}

interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists";
  readonly values: string[];
}

/** A feature is a label's name, its value, or `NAME=VALUE`. */
function featureNamed(feature: string, known: readonly NodeSpec[]): Requirement {
  for (const [key, value] of known.flatMap(({ labels }) => Object.entries(labels))) {
    if (feature === key) return { key, operator: "Exists", values: [] };
    if (feature === value || feature === `${key}=${value}`) return { key, operator: "In", values: [value] };
  }
  throw invalid(
    "",
    `no node has a label with the name or value ${quoted(feature)}; join features with & and |`,
  );
}

function productsOf(type: string, known: readonly NodeSpec[]): Requirement {
  const plain = (text: string): string => `-${text.toLowerCase().replace(/[^a-z\d]+/g, "-")}-`;
  const products = [...new Set(known.flatMap(({ labels }) => labels[GPU_PRODUCT_LABEL] ?? []))];
  const values = products.filter((product) => plain(product).includes(plain(type)));
  if (values.length > 0) return { key: GPU_PRODUCT_LABEL, operator: "In", values };
  throw new Error(
    `no node has GPUs of type ${quoted(type)}; the types are ${products.join(", ") || "not known"}`,
  );
}

function affinityOf(
  options: Options,
  { only, not, gpuTypes }: Shape,
  known: readonly NodeSpec[],
  isNamed: boolean,
): Layout["pods"][number]["nodeAffinity"] {
  const stranger = only.find((name) => !known.some((node) => node.name === name));
  if (stranger) throw new Error(`--nodelist: there is no node ${quoted(stranger)}`);
  const shared = gpuTypes.map((type) => productsOf(type, known));
  if (only.length > 0) shared.push({ key: HOSTNAME_LABEL, operator: isNamed ? "In" : "NotIn", values: only });
  if (not.length > 0) shared.push({ key: HOSTNAME_LABEL, operator: "NotIn", values: not });
  const terms = options.read("constraint", (text) =>
    text
      .split("|")
      .map((term) => (term.match(/[^&,]+/g) ?? []).map((feature) => featureNamed(feature, known))),
  );
  return (terms ?? [[]])
    .map((term) => [...shared, ...term])
    .filter(({ length }) => length > 0)
    .map((requirements) => ({ requirements }));
}

export interface Layout {
  readonly pods: {
    readonly tasks: number;
    readonly requests: Record<string, string>;
    readonly nodeAffinity: { requirements: Requirement[] }[];
  }[];
  readonly cpusPerTask: number;
  readonly exclusive: boolean;
  /** SLURM_MEM_PER_NODE or the like. */
  readonly memoryVariables: Record<string, number>;
}

/** `known` are the cell's nodes. With no count of nodes, the job gets the fewest that can hold it. */
export function layoutOf(options: Options, shape: Shape, known: readonly NodeSpec[]): Layout {
  const { tasksPerNode, gpus = 0, gpusPerNode = 0, gpusPerTask = 0, only } = shape;
  const tasks =
    shape.tasks ?? (gpus && gpusPerTask && !tasksPerNode ? Math.ceil(gpus / gpusPerTask) : undefined);
  const memoryOption = options.last("mem", "mem-per-cpu", "mem-per-gpu")?.name ?? "mem";
  const memory = options.read(memoryOption, parseMemory);
  const cpusPerGpu = options.read("cpus-per-gpu", parseCount) ?? 0;

  function podOf(
    count: number,
    index: number,
  ): Omit<Layout["pods"][number], "nodeAffinity"> & { cpusPerTask: number } {
    const own = tasks ? shareOf(tasks, count, index) : (tasksPerNode ?? 1);
    const ownGpus = Math.max(gpusPerNode, gpusPerTask * own, shareOf(gpus, count, index));
    const cpusPerTask = shape.cpusPerTask ?? Math.max(1, Math.floor((cpusPerGpu * ownGpus) / own));
    const cpus = Math.max(own * cpusPerTask, cpusPerGpu * ownGpus);
    if (memoryOption === "mem-per-gpu" && ownGpus === 0)
      throw invalid("--mem-per-gpu", "needs GPUs on each node");
    const mebibytes = (memory ?? 0) * ({ "mem-per-cpu": cpus, "mem-per-gpu": ownGpus }[memoryOption] ?? 1);
    const requests = {
      [CPU]: String(cpus),
      ...(mebibytes > 0 && { [MEMORY]: `${mebibytes}Mi` }),
      ...(ownGpus > 0 && { [GPU]: String(ownGpus) }),
      ...shape.resources,
    };
    return { tasks: own, requests, cpusPerTask };
  }
  const sizes = [...new Set(known.map(({ resources }) => JSON.stringify(resources)))].map((text) =>
    parseResources(JSON.parse(text), "resources"),
  );
  function fits(count: number): boolean {
    const wanted = parseResources(podOf(count, 0).requests, "--gres");
    return sizes.length === 0 || sizes.some((size) => fitsIn(wanted, size));
  }

  const byRatio = (total = 0, each = 0): number => (each ? Math.ceil(total / each) : 1);
  const least = Math.max(byRatio(tasks, tasksPerNode), byRatio(gpus, gpusPerNode), 1);
  if (shape.nodes && shape.nodes < least)
    throw new Error(`its tasks or GPUs need ${least} nodes, and --nodes is ${shape.nodes}`);
  let count = Math.min(shape.nodes ?? Math.max(least, only.length), tasks ?? Infinity);
  const most = shape.nodes || only.length > 0 ? count : Math.min(tasks ?? gpus, known.length);
  while (count < most && !fits(count)) count++;
  if (count > MAX_NODES) throw new Error(`a job has at most ${MAX_NODES} nodes`);
  if (!fits(count))
    throw new Error(`no node has ${pairsText(podOf(count, 0).requests)}; see sinfo -N -o "%N %c %m %G"`);
  // The last pod is the smallest.
  const smallest = podOf(count, count - 1).requests;
  const wanted = parseResources(smallest, "--gres");
  const able =
    count === 1
      ? known
      : known.filter(({ resources }) => fitsIn(wanted, parseResources(resources, "resources")));
  const left = able.filter(({ name }) => !shape.not.includes(name)).length;
  if (known.length > 0 && left < count)
    throw new Error(
      `it needs ${plural(count, "node")} with ${pairsText(smallest)}, and can have ${left}; see sinfo -N -o "%N %c %m %G"`,
    );
  // As in Slurm, a job with more nodes than --nodelist names gets those, and any others.
  const [named = [], others = []] = [true, false].map((isNamed) =>
    affinityOf(options, shape, known, isNamed),
  );
  const pods = Array.from({ length: count }, (_, index) => ({
    ...podOf(count, index),
    nodeAffinity: index < only.length ? named : others,
  }));
  const variable = { "mem-per-cpu": "CPU", "mem-per-gpu": "GPU" }[memoryOption] ?? "NODE";
  return {
    pods,
    cpusPerTask: Math.min(...pods.map(({ cpusPerTask }) => cpusPerTask)),
    // All of a node's memory leaves none for others.
    exclusive: options.has("exclusive") || memory === 0,
    memoryVariables: memory ? { [`SLURM_MEM_PER_${variable}`]: memory } : {},
  };
}
