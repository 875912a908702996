import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import type { JobSpec, Pod, Requeue } from "../../gen/muster/v1/spec_pb.js";
import type { Demand, Submitter } from "../capacity/filters.js";
import { add, MEMORY, parseResources, type Resources, type Tally } from "../capacity/resources.js";
import { DEFAULT_CLASS } from "./classes.js";
import { rememberingLast } from "./keys.js";
import { needsFiles } from "./payloads.js";

/** All that decisions need from a job's spec. Jobs that are alike share one. */
export interface Shape extends Submitter {
  readonly key: string;
  readonly demands: readonly Demand[];
  readonly total: Resources;
  readonly priorityClass: string;
  readonly reservation: string;
  readonly spread: boolean;
  readonly retries: number;
  readonly resumes: number;
  readonly requeue: Requeue;
  /** The signal that warns of its time limit, or "". */
  readonly warning: string;
  /** Its time limit is no longer that of its spec. */
  readonly extended: boolean;
  readonly pulled: boolean;
  /** Its pods after the first only hold their nodes, until the first has ended. */
  readonly isAllocation: boolean;
  /** Set for a job whose runs have coordinators. */
  readonly jax: Readonly<Record<"heartbeatMs" | "registerMs" | "shutdownMs", number>> | undefined;
  users: number;
}

function imageUse({ containers, initContainers }: Pod): Pick<Demand, "namesImage" | "lacksImage"> {
  const all = [...containers, ...initContainers];
  return {
    namesImage: all.some(({ image }) => image !== ""),
    lacksImage: all.some(({ image }) => image === ""),
  };
}

function podTraits(pod: Pod): unknown[] {
  const { requests, nodeSelector, nodeAffinity, tolerations, deadlineSeconds } = pod;
  const { namesImage, lacksImage } = imageUse(pod);
  const rest = [namesImage, lacksImage, pod.graceSeconds, pod.exclusive];
  return [requests, nodeSelector, nodeAffinity, tolerations, deadlineSeconds, ...rest];
}

const keyOf = rememberingLast(([rules, pods]: [rules: unknown[], pods: unknown[]]) => {
  const podKeys = pods.map((traits) => JSON.stringify(traits));
  return (
    JSON.stringify(rules) + podKeys.map((each, index) => (each === podKeys[index - 1] ? "=" : each)).join("")
  );
});

function demandOf(pod: Pod, spec: JobSpec, { owner, byAdmin }: Submitter): Demand {
  const { cluster, reservation } = spec;
  return {
    owner,
    byAdmin,
    requests: parseResources(pod.requests, "requests"),
    cluster,
    reservation,
    selector: Object.entries(pod.nodeSelector),
    affinity: pod.nodeAffinity,
    tolerations: pod.tolerations,
    deadlineSeconds: pod.deadlineSeconds,
    graceSeconds: pod.graceSeconds ?? 0,
    exclusive: pod.exclusive,
    sharesMemory: !Object.hasOwn(pod.requests, MEMORY),
    sharesByGpus: !spec.slurm,
    needsFiles: needsFiles(spec),
    ...imageUse(pod),
  };
}

/** The shape in `known` that fits the job, or else a new one. */
export function shapeOf(
  known: ReadonlyMap<string, Shape>,
  spec: JobSpec,
  { owner, pulled, byAdmin = false }: Pick<JobSubmitted, "owner" | "pulled" | "byAdmin">,
): Shape {
  const { cluster, reservation, spread, retries, resumes, requeue } = spec;
  const warning = spec.pods[0]?.warning?.signal ?? "";
  const priorityClass = spec.priorityClass || DEFAULT_CLASS;
  const { heartbeatMs = 0, registerMs = 0, shutdownMs = 0 } = spec.jaxTimeouts ?? {};
  const jax = spec.jax ? { heartbeatMs, registerMs, shutdownMs } : undefined;
  const rules = [owner, byAdmin, pulled, cluster, reservation, priorityClass, spread, retries, requeue, jax];
  const traits = spec.pods.map(podTraits);
  const key = keyOf([[...rules, resumes, warning, needsFiles(spec), !!spec.slurm], traits]);
  const existing = known.get(key);
  if (existing) return existing;

  const total: Tally = new Map();
  const byKey = new Map<string, Demand>();
  const demands = spec.pods.map((pod, index) => {
    const podKey = JSON.stringify(traits[index]);
    const demand = byKey.get(podKey) ?? demandOf(pod, spec, { owner, byAdmin });
    byKey.set(podKey, demand);
    add(total, demand.requests);
    return demand;
  });
  return {
    key,
    owner,
    byAdmin,
    demands,
    total,
    priorityClass,
    reservation,
    spread,
    retries,
    resumes,
    requeue,
    warning,
    extended: false,
    pulled,
    isAllocation: !!spec.slurm,
    jax,
    users: 0,
  };
}

/** The shape in `known` that differs only in its pods' time limit, or else a new one. */
export function withTimeLimit(
  known: ReadonlyMap<string, Shape>,
  shape: Shape,
  deadlineSeconds: number,
): Shape {
  const key = `${shape.key.split("\0")[0]}\0${deadlineSeconds}`;
  const moved = new Map([...new Set(shape.demands)].map((each) => [each, { ...each, deadlineSeconds }]));
  const demands = shape.demands.map((demand) => moved.get(demand) ?? demand);
  return known.get(key) ?? { ...shape, key, demands, extended: true, users: 0 };
}
