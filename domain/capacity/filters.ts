import { timestampMs } from "@bufbuild/protobuf/wkt";
import { ImageSupport, type NodeSpec, type Taint } from "../../gen/muster/v1/capacity_pb.js";
import type { NodeRequirement, NodeTerm, Toleration } from "../../gen/muster/v1/spec_pb.js";
import { ailmentOf } from "./devices.js";
import { isExtended, type Resources } from "./resources.js";
import type { Node } from "./state.js";

export const HOSTNAME_LABEL = "kubernetes.io/hostname";

/** Whose code a job or a reservation would run. */
export interface Submitter {
  readonly owner: string;
  readonly byAdmin: boolean;
}

export function takesJobsOf({ soleUser }: NodeSpec, { owner, byAdmin }: Submitter): boolean {
  return soleUser === undefined || byAdmin || soleUser === owner;
}

/** What one pod needs of a node. */
export interface Demand extends Submitter {
  readonly requests: Resources;
  readonly cluster: string;
  readonly reservation: string;
  readonly selector: readonly (readonly [string, string])[];
  readonly affinity: readonly NodeTerm[];
  readonly tolerations: readonly Toleration[];
  readonly namesImage: boolean;
  readonly lacksImage: boolean;
  /** Its job came with a directory or a script. */
  readonly needsFiles: boolean;
  readonly deadlineSeconds: number;
  /** 0 unless the pod sets its own. */
  readonly graceSeconds: number;
  /** It holds all of its node. */
  readonly exclusive: boolean;
  /** It names no amount of memory, and so holds a share of its node's. */
  readonly sharesMemory: boolean;
  /** A batch script's share goes by its CPUs alone, as in Slurm, where all of a node's GPUs need no empty node. */
  readonly sharesByGpus: boolean;
}

export function labelOf(node: Node, key: string): string | undefined {
  if (Object.hasOwn(node.spec.labels, key)) return node.spec.labels[key];
  return key === HOSTNAME_LABEL ? node.name : undefined;
}

const INTEGER = /^[+-]?\d+$/;

function meets(node: Node, { key, operator, values }: NodeRequirement): boolean {
  const label = labelOf(node, key);
  if (label === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In" || operator === "NotIn") return values.includes(label) === (operator === "In");
  if (operator !== "Gt" && operator !== "Lt") return operator === "Exists";
  const [bound = ""] = values;
  if (!INTEGER.test(label) || !INTEGER.test(bound)) return false;
  return operator === "Gt" ? BigInt(label) > BigInt(bound) : BigInt(label) < BigInt(bound);
}

/** As in Kubernetes, a term with no requirements matches no node. */
function matches(node: Node, { requirements }: NodeTerm): boolean {
  return requirements.length > 0 && requirements.every((requirement) => meets(node, requirement));
}

function tolerates({ key, anyValue, value, effect }: Toleration, taint: Taint): boolean {
  if (effect !== "" && effect !== taint.effect) return false;
  return anyValue ? key === "" || key === taint.key : key === taint.key && value === taint.value;
}

/** Clouds keep other pods off GPU nodes with a taint that is named for the resource. */
function guardsRequest({ key, effect }: Taint, { requests }: Demand): boolean {
  return effect === "NoSchedule" && isExtended(key) && requests.has(key);
}

export function untoleratedTaint(node: Node, demand: Demand): Taint | undefined {
  return node.spec.taints.find(
    (taint) =>
      taint.effect !== "PreferNoSchedule" &&
      !guardsRequest(taint, demand) &&
      !demand.tolerations.some((each) => tolerates(each, taint)),
  );
}

export type Filter =
  | "cluster"
  | "reservation"
  | "selector"
  | "affinity"
  | "taint"
  | "image"
  | "files"
  | "owner"
  | "silent"
  | "unwell"
  | "draining"
  | "leaving";

/** The first filter that keeps the pod off the node, however much room the node has. */
export function rejectingFilter(node: Node, demand: Demand, nowMs: number): Filter | undefined {
  const { spec } = node;
  if (demand.cluster !== "" && demand.cluster !== node.cluster) return "cluster";
  if (demand.reservation !== node.reservation) return "reservation";
  if (demand.selector.some(([key, value]) => labelOf(node, key) !== value)) return "selector";
  if (demand.affinity.length > 0 && !demand.affinity.some((term) => matches(node, term))) return "affinity";
  if (untoleratedTaint(node, demand)) return "taint";
  if (demand.namesImage && spec.images === ImageSupport.UNSPECIFIED) return "image";
  if (demand.lacksImage && spec.images === ImageSupport.REQUIRED) return "image";
  if (demand.needsFiles && !spec.takesFiles) return "files";
  if (!takesJobsOf(spec, demand)) return "owner";
  if (!node.agent.heard) return "silent";
  if (ailmentOf(node) !== "") return "unwell";
  if (node.draining || spec.unschedulable) return "draining";
  if (spec.leaveTime && nowMs + demand.deadlineSeconds * 1000 >= timestampMs(spec.leaveTime))
    return "leaving";
  return undefined;
}
