import { create, toBinary } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import { type JobSubmitRequestItem, JobSubmitRequestItemSchema } from "../../../gen/armada/job_pb.js";
import { type PodSpec, PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import { type NewJob, NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { type Gang, GangSchema, type Pod, Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { toPod } from "../kubernetes/pod.js";
import { toExposures } from "./exposures.js";
import { podPath } from "./paths.js";

export const DOOR = "armada";
export const ANNOTATIONS = {
  gangId: "armadaproject.io/gangId",
  gangSize: "armadaproject.io/gangCardinality",
  gangLabel: "armadaproject.io/gangNodeUniformityLabel",
  externalUri: "armadaproject.io/externalJobUri",
  failFast: "armadaproject.io/failFast",
} as const;

export interface Destination {
  readonly queue: string;
  readonly jobSetId: string;
}

/** `path` names the item in a refusal. */
export function toNewJob(item: JobSubmitRequestItem, { queue, jobSetId }: Destination, path: string): NewJob {
  const specs = podSpecsOf(item, path);
  const pods = specs.map((spec, index) => toPod(spec, `${path}.${podPath(item, index)}`));
  for (const pod of pods) requireLabels(pod, item.requiredNodeLabels, path);
  const { labels, annotations, namespace, clientId, priority } = item;
  return create(NewJobSchema, {
    queue,
    jobSet: jobSetId,
    clientId,
    priority,
    spec: {
      name: pods[0]?.containers[0]?.name,
      pods,
      labels,
      annotations,
      namespace,
      priorityClass: priorityClassOf(specs, path),
      requeue: annotations[ANNOTATIONS.failFast] === "true" ? Requeue.NEVER : Requeue.UNSPECIFIED,
      gang: gangOf(annotations, `${path}.annotations`),
      exposures: toExposures(item, pods, path),
      externalUri: item.externalJobUri || annotations[ANNOTATIONS.externalUri],
      origin: { door: DOOR, request: remainderOf(item) },
    },
  });
}

/** The parts of the item that the spec does not hold. An empty `podSpec` records that it was the singular form. */
function remainderOf({
  podSpec,
  requiredNodeLabels,
  ingress,
  services,
  scheduler,
}: JobSubmitRequestItem): Uint8Array {
  const remainder = {
    requiredNodeLabels,
    ingress,
    services,
    scheduler,
    podSpec: podSpec && create(PodSpecSchema),
  };
  return toBinary(JobSubmitRequestItemSchema, create(JobSubmitRequestItemSchema, remainder));
}

function podSpecsOf({ podSpec, podSpecs }: JobSubmitRequestItem, path: string): PodSpec[] {
  if (podSpec && podSpecs.length > 0) throw invalid(`${path}.podSpecs`, "give podSpec or podSpecs, not both");
  if (!podSpec && podSpecs.length === 0)
    throw invalid(`${path}.podSpec`, "a job needs a podSpec or podSpecs");
  return podSpec ? [podSpec] : podSpecs;
}

function requireLabels(pod: Pod, labels: Readonly<Record<string, string>>, path: string): void {
  const selector = new Map(Object.entries(pod.nodeSelector));
  for (const [key, value] of Object.entries(labels)) {
    const selected = selector.get(key) ?? value;
    if (selected !== value) {
      throw invalid(
        `${path}.requiredNodeLabels.${key}`,
        `the pod's nodeSelector asks for ${quoted(selected)} instead`,
      );
    }
    pod.nodeSelector[key] = value;
  }
}

function priorityClassOf(specs: readonly PodSpec[], path: string): string {
  const name = specs.find((spec) => spec.priorityClassName)?.priorityClassName ?? "";
  const other = specs.findIndex((spec) => (spec.priorityClassName || name) !== name);
  if (other < 0) return name;
  const problem = `the pods of a job share one priority class, and an earlier pod has ${quoted(name)}`;
  throw invalid(`${path}.podSpecs[${other}].priorityClassName`, problem);
}

function gangOf(annotations: Readonly<Record<string, string>>, path: string): Gang | undefined {
  const [id, size] = [annotations[ANNOTATIONS.gangId], annotations[ANNOTATIONS.gangSize]];
  if (size === undefined) {
    if (id === undefined) return undefined;
    throw invalid(`${path}.${ANNOTATIONS.gangSize}`, "a gang needs its number of jobs");
  }
  if (!/^[1-9]\d{0,8}$/.test(size)) {
    throw invalid(
      `${path}.${ANNOTATIONS.gangSize}`,
      `expected a positive whole number, but found ${quoted(size)}`,
    );
  }
  if (size === "1") return undefined;
  if (!id) throw invalid(`${path}.${ANNOTATIONS.gangId}`, "a gang needs an id");
  return create(GangSchema, { id, size: Number(size), uniformityLabel: annotations[ANNOTATIONS.gangLabel] });
}
