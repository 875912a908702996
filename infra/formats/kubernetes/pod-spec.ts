import { create, fromBinary } from "@bufbuild/protobuf";
import {
  ContainerSchema,
  type Container as KubernetesContainer,
} from "../../../gen/k8s.io/core/container_pb.js";
import { type PodSpec, PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import type { Container, Pod } from "../../../gen/muster/v1/spec_pb.js";

function toKubernetesContainer(container: Container, requests?: Pod["requests"]): KubernetesContainer {
  const { name, image, command, args, env, workingDir, ports } = container;
  const amounts = Object.fromEntries(
    Object.entries(requests ?? {}).map(([name, string]) => [name, { string }]),
  );
  return create(ContainerSchema, {
    name,
    image,
    command,
    args,
    workingDir,
    env: env.map(({ name, value }) => ({ name, value })),
    ports: ports.map((containerPort) => ({ containerPort })),
    resources: requests && { requests: amounts, limits: amounts },
  });
}

/** The spec that the pod came from, or else one that says the same. Its first container holds the pod's requests. */
export function toPodSpec(pod: Pod): PodSpec {
  if (pod.kubernetesSpec.length > 0) return fromBinary(PodSpecSchema, pod.kubernetesSpec);
  const nodeSelectorTerms = pod.nodeAffinity.map(({ requirements }) => ({
    matchExpressions: requirements.map(({ key, operator, values }) => ({ key, operator, values })),
  }));
  return create(PodSpecSchema, {
    restartPolicy: "Never",
    containers: pod.containers.map((each, index) =>
      toKubernetesContainer(each, index === 0 ? pod.requests : undefined),
    ),
    initContainers: pod.initContainers.map((each) => toKubernetesContainer(each)),
    nodeSelector: pod.nodeSelector,
    affinity:
      nodeSelectorTerms.length > 0
        ? { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } }
        : undefined,
    tolerations: pod.tolerations.map(({ key, anyValue, value, effect }) => ({
      key,
      operator: anyValue ? "Exists" : "Equal",
      value,
      effect,
    })),
    activeDeadlineSeconds: pod.deadlineSeconds > 0 ? BigInt(pod.deadlineSeconds) : undefined,
    terminationGracePeriodSeconds: pod.graceSeconds === undefined ? undefined : BigInt(pod.graceSeconds),
  });
}
