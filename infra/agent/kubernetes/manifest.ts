import type { V1Container, V1EnvVar, V1ObjectMeta, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { isExtended, parseResources } from "../../../domain/capacity/resources.js";
import { quoted } from "../../../domain/refusal.js";
import { PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { toGoJson } from "../../formats/kubernetes/json-write.js";
import { toPodSpec } from "../../formats/kubernetes/pod-spec.js";
import { gangEnvironment, inGang } from "../gang.js";
import { allows, type Right } from "./allowances.js";
import { accountOf, checkRights, VISIBLE_DEVICES } from "./rights.js";

export const AGENT_LABEL = "muster/agent";
/** Its value is the pod's name. Services select by it. */
export const POD_LABEL = "muster/pod";
/** PyTorch's usual one. It is always free, since each pod has an address of its own. */
export const RENDEZVOUS_PORT = 29_500;
/** A runtime's own /dev/shm has 64 MiB, which PyTorch's data loaders outgrow. This one counts as the pod's memory. */
const SHARED_MEMORY = { name: "shm", emptyDir: { medium: "Memory" } };
const NAMESPACE = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export interface Place {
  readonly namespace: string;
  readonly name: string;
}

/** The same for a run's pod every time, so that creating it twice makes one. */
export function placeOf({ ref, spec, attempt }: Assignment): Place {
  const name = `muster-${ref?.jobId}-${attempt}-${ref?.pod}`.toLowerCase();
  return { namespace: spec?.namespace || "default", name };
}

/** Throws the reason why this pod cannot run in Kubernetes, if there is one. */
export function checkAssignment(assignment: Assignment, allowed: readonly Right[] = []): void {
  const { pod, spec } = assignment;
  const { namespace } = placeOf(assignment);
  if (!NAMESPACE.test(namespace)) throw new Error(`${quoted(namespace)} cannot name a Kubernetes namespace`);
  const needs = [
    ...(pod?.outputPath ? ["an output file"] : []),
    ...(pod?.envFiles.length ? ["an env file"] : []),
    ...(pod?.warning ? ["a warning signal"] : []),
    ...(pod?.interactive ? ["a terminal or standard input"] : []),
    ...(spec?.jax ? ["a relay to its JAX coordinator"] : []),
  ];
  if (needs.length > 0)
    throw new Error(`it needs ${needs.join(", ")}, which only the process executor provides`);
  checkRights(assignment, givenSpec(assignment), allowed);
}

function givenSpec({ pod }: Assignment): V1PodSpec {
  if (!pod) throw new Error("its assignment holds no pod");
  return toGoJson(PodSpecSchema, toPodSpec(pod)) as unknown as V1PodSpec;
}

export function metadataOf(assignment: Assignment, agentId: string): V1ObjectMeta {
  const { ref, spec, queue, jobSet, owner } = assignment;
  const jobId = ref?.jobId ?? "";
  const place = placeOf(assignment);
  const isArmadas = assignment.env.some(({ name }) => name === "ARMADA_JOB_ID");
  const filled = (texts: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(
      Object.entries(texts).map(([key, value]) => [key, value.replaceAll("{JobId}", jobId)]),
    );
  return {
    ...place,
    labels: {
      ...filled(spec?.labels),
      // Jobs that were written for Armada read these through the downward API.
      ...(isArmadas && { armada_job_id: jobId, armada_pod_number: String(ref?.pod) }),
      [AGENT_LABEL]: agentId,
      [POD_LABEL]: place.name,
      "muster/job-id": jobId,
    },
    // These are free text, which a label cannot hold.
    annotations: {
      ...filled(spec?.annotations),
      "muster/queue": queue,
      "muster/job-set": jobSet,
      "muster/owner": owner,
    },
  };
}

/** Keeps the kubelet from expanding `$(NAME)` and `$$`. */
function literal(text: string): string {
  return text.split("$").join("$$");
}

function variablesOf(assignment: Assignment): V1EnvVar[] {
  const { env, rendezvous } = assignment;
  const gang = inGang(assignment)
    ? gangEnvironment(assignment, rendezvous?.host ?? "", rendezvous?.port ?? RENDEZVOUS_PORT)
    : {};
  // Rank 0's address is known only once its pod exists.
  const ownAddress = { fieldRef: { fieldPath: "status.podIP" } };
  return [
    ...Object.entries(gang).map(([name, value]) =>
      value ? { name, value } : { name, valueFrom: ownAddress },
    ),
    ...env.map(({ name, value }) => ({ name, value: literal(value) })),
  ];
}

/** A container that came from no Kubernetes spec. */
function asPlain(container: V1Container): V1Container {
  const { command, args, env } = container;
  return {
    ...container,
    volumeMounts: [{ name: SHARED_MEMORY.name, mountPath: "/dev/shm" }],
    command: command?.map(literal),
    args: args?.map(literal),
    env: env?.map(({ name, value = "" }) => ({ name, value: literal(value) })),
  };
}

/** Kubernetes' scheduler still binds the pod, so volumes, pod affinity and quotas work as they do for any other. */
function pinnedTo(
  node: string,
  { affinity }: V1PodSpec,
  isReal: (label: string) => boolean,
): V1PodSpec["affinity"] {
  const pin = { key: "metadata.name", operator: "In", values: [node] };
  const terms =
    affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const nodeSelectorTerms = (terms.length > 0 ? terms : [{}]).map((term) => ({
    matchExpressions: term.matchExpressions?.filter(({ key }) => isReal(key)),
    matchFields: [...(term.matchFields ?? []), pin],
  }));
  const nodeAffinity = {
    ...affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
  };
  return { ...affinity, nodeAffinity };
}

/** NVIDIA's images ask for every GPU of the node, and get them unless the device plugin has chosen some. */
function gpuGuard({ resources }: V1Container): V1EnvVar[] {
  const asked = Object.entries({ ...resources?.requests, ...resources?.limits });
  const hasGpus = asked.some(([name, amount]) => name.startsWith("nvidia.com/") && amount !== "0");
  return hasGpus || resources?.claims ? [] : [{ name: VISIBLE_DEVICES, value: "void" }];
}

export interface Origin {
  readonly agentId: string;
  /** Those that the agent adds to its nodes, and that Kubernetes does not know. */
  readonly labels?: Readonly<Record<string, string>>;
  readonly allow?: readonly Right[];
}

export function podManifest(
  assignment: Assignment,
  { agentId, labels = {}, allow = [] }: Origin,
): { pod: V1Pod; notes: string[] } {
  const { pod, node, byAdmin } = assignment;
  const given = givenSpec(assignment);
  const isPlain = !pod?.kubernetesSpec.length;
  const may = (right: Right): boolean => byAdmin || allows(allow, right);
  const variables = variablesOf(assignment);
  const complete = (original: V1Container): V1Container => {
    const container = isPlain ? asPlain(original) : original;
    const own = container.env ?? [];
    // Muster's come first, so that the job's may refer to them.
    const added = [...variables, ...(may({ kind: "allGpus" }) ? [] : gpuGuard(container))].filter(
      ({ name }) => !own.some((variable) => variable.name === name),
    );
    return { ...container, env: [...added, ...own] };
  };
  const isReal = (label: string): boolean => !Object.hasOwn(labels, label);
  // Not every cluster adds these at admission, and Muster has placed the pod as if it did.
  const tolerations = [...parseResources(pod?.requests ?? {}, "requests").keys()]
    .filter(isExtended)
    .map((key) => ({ key, operator: "Exists", effect: "NoSchedule" }));
  const spec: V1PodSpec = {
    ...given,
    ...(isPlain && { volumes: [SHARED_MEMORY] }),
    ...(!may({ kind: "serviceAccount", value: accountOf(given) }) && { automountServiceAccountToken: false }),
    tolerations: [...(given.tolerations ?? []), ...tolerations],
    containers: given.containers.map(complete),
    initContainers: given.initContainers?.map(complete),
    nodeSelector: Object.fromEntries(Object.entries(given.nodeSelector ?? {}).filter(([key]) => isReal(key))),
    affinity: pinnedTo(node, given, isReal),
    restartPolicy: "Never",
  };
  const restarts = (given.restartPolicy ?? "Never") !== "Never";
  return {
    pod: { apiVersion: "v1", kind: "Pod", metadata: metadataOf(assignment, agentId), spec },
    notes: restarts
      ? [`restartPolicy ${given.restartPolicy} was not applied: a job's retries are new pods`]
      : [],
  };
}
