// Why a pod that a node's agent has been given could not start there. The agent and a dry run both ask.
import { ImageSupport, type NodeSpec } from "../../gen/muster/v1/capacity_pb.js";
import type { Container, Pod } from "../../gen/muster/v1/spec_pb.js";
import { quoted } from "../refusal.js";

/** Names what a plain agent runs images with. */
export const RUNTIME_LABEL = "muster/runtime";

/** [HOST[:PORT]/]PATH[:TAG][@DIGEST] */
const REFERENCE =
  /^([a-z\d][a-z\d.-]*(:\d+)?\/)?[a-z\d][\w.-]*(\/[a-z\d][\w.-]*)*(:\w[\w.-]*)?(@[a-z\d]+:[a-f\d]+)?$/i;
const MAX_REFERENCE_LENGTH = 512;
/** Podman takes `dir:etc` for a folder of the node, which it would read with the agent's rights. */
const TRANSPORT =
  /^(dir|oci|ostree|sif|tarball|atomic|containers-storage|docker-daemon|(docker|oci)-archive):/i;

export function containersOf(pod: Pod): Container[] {
  return [...pod.initContainers, ...pod.containers];
}

/** Apptainer opens it in the job's account. */
export function isImageFile(image: string): boolean {
  return image.startsWith("/");
}

function imageObstacle(image: string, runtime: string | undefined): string | undefined {
  if (image === "") return "names no image, and another of its pod does";
  if (isImageFile(image))
    return runtime === "apptainer" ? undefined : `names the file ${quoted(image)}, which only Apptainer runs`;
  if (image.length <= MAX_REFERENCE_LENGTH && REFERENCE.test(image) && !TRANSPORT.test(image))
    return undefined;
  return `names ${quoted(image)}, which is not an image of a registry, such as "docker.io/library/python:3.13"`;
}

function containerObstacle({ image, command }: Container, images: ImageSupport): string | undefined {
  if (image && images === ImageSupport.UNSPECIFIED)
    return "names an image, and this node's agent has neither a container runtime nor --ignore-images";
  if (command[0]) return undefined;
  return `has no command${image ? `, and this node runs host processes, not the entry point of ${quoted(image)}` : ""}`;
}

export function runsInImages(pod: Pod, images: ImageSupport): boolean {
  return images === ImageSupport.OPTIONAL && containersOf(pod).some(({ image }) => image);
}

/** For the process executor. Undefined if nothing is known to be in the way. */
export function obstacleTo(
  pod: Pod,
  { images, labels }: Pick<NodeSpec, "images" | "labels">,
): string | undefined {
  if (pod.needsKubernetes.length > 0)
    return `it needs ${pod.needsKubernetes.join(", ")}, which only the Kubernetes executor provides`;
  if (pod.containers.length === 0) return "it has no container";
  const isContained = runsInImages(pod, images);
  for (const container of containersOf(pod)) {
    const obstacle = isContained
      ? imageObstacle(container.image, labels[RUNTIME_LABEL])
      : containerObstacle(container, images);
    if (obstacle) return `container ${quoted(container.name)} ${obstacle}`;
  }
  return undefined;
}
