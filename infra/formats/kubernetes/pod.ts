import { create, isFieldSet, toBinary } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Container as KubernetesContainer } from "../../../gen/k8s.io/core/container_pb.js";
import { type PodSpec, PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import type { Toleration as KubernetesToleration } from "../../../gen/k8s.io/core/scheduling_pb.js";
import {
  type Container,
  ContainerSchema,
  type NodeTerm,
  NodeTermSchema,
  type Pod,
  PodSchema,
  type Toleration,
  TolerationSchema,
} from "../../../gen/muster/v1/spec_pb.js";
import { kubernetesOnly, needsKubernetes } from "./pod-needs.js";
import { podRequests } from "./pod-requests.js";
import { suggestion } from "./suggest.js";

export const REQUIRED_TERMS =
  "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

const HOSTNAME_LABEL = "kubernetes.io/hostname";
const MAX_PORT = 65_535;
const MAX_SECONDS = 2n ** 32n - 1n;

/** Muster's form of a Kubernetes pod spec. `path` names the spec in a refusal. */
export function toPod(spec: PodSpec, path: string): Pod {
  checkContainers(spec, path);
  checkChoice(spec.restartPolicy, ["Never", "OnFailure", "Always"], `${path}.restartPolicy`);
  const hasGrace = isFieldSet(spec, PodSpecSchema.field.terminationGracePeriodSeconds);
  return create(PodSchema, {
    containers: spec.containers.map(toContainer),
    initContainers: spec.initContainers.map(toContainer),
    requests: podRequests(spec, path),
    nodeSelector: { ...spec.nodeSelector, ...(spec.nodeName && { [HOSTNAME_LABEL]: spec.nodeName }) },
    nodeAffinity: toNodeTerms(spec, path),
    tolerations: spec.tolerations.map((each, index) => toToleration(each, `${path}.tolerations[${index}]`)),
    deadlineSeconds: toSeconds(spec.activeDeadlineSeconds, `${path}.activeDeadlineSeconds`),
    graceSeconds: hasGrace
      ? toSeconds(spec.terminationGracePeriodSeconds, `${path}.terminationGracePeriodSeconds`)
      : undefined,
    needsKubernetes: needsKubernetes(spec),
    kubernetesOnly: kubernetesOnly(spec),
    kubernetesSpec: toBinary(PodSpecSchema, spec),
  });
}

function checkChoice(value: string, choices: readonly string[], path: string): void {
  if (value === "" || choices.includes(value)) return;
  throw invalid(path, `unknown value ${quoted(value)}${suggestion(value, choices)}`);
}

function checkContainers(spec: PodSpec, path: string): void {
  if (spec.containers.length === 0) throw invalid(`${path}.containers`, "a pod needs at least one container");
  const ports = new Set<string>();
  for (const kind of ["initContainers", "containers"] as const) {
    for (const [index, container] of spec[kind].entries()) {
      const here = `${path}.${kind}[${index}]`;
      if (!container.name) throw invalid(`${here}.name`, "a container needs a name");
      for (const [place, { containerPort, protocol }] of container.ports.entries()) {
        const port = `${containerPort}/${protocol || "TCP"}`;
        const portPath = `${here}.ports[${place}].containerPort`;
        checkPort(containerPort, portPath);
        if (ports.has(port)) throw invalid(portPath, `port ${port} is declared twice in this pod`);
        ports.add(port);
      }
    }
  }
}

export function checkPort(port: number, path: string): void {
  if (port < 1 || port > MAX_PORT) throw invalid(path, `a port is from 1 to ${MAX_PORT}, not ${port}`);
}

function toContainer({ name, image, command, args, env, workingDir, ports }: KubernetesContainer): Container {
  return create(ContainerSchema, {
    name,
    image,
    command,
    args,
    env: env.filter(({ valueFrom }) => !valueFrom).map(({ name, value }) => ({ name, value })),
    workingDir,
    ports: [...new Set(ports.map(({ containerPort }) => containerPort))],
  });
}

function toSeconds(seconds: bigint, path: string): number {
  if (seconds >= 0n && seconds <= MAX_SECONDS) return Number(seconds);
  throw invalid(path, `${seconds} is not between 0 and ${MAX_SECONDS}`);
}

function toNodeTerms(spec: PodSpec, path: string): NodeTerm[] {
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (terms ?? []).map(({ matchExpressions, matchFields }, index) => {
    const here = `${path}.${REQUIRED_TERMS}[${index}]`;
    if (matchExpressions.length + matchFields.length === 0)
      throw invalid(here, "an empty term matches no node");
    for (const [place, { key }] of matchFields.entries()) {
      checkChoice(key, ["metadata.name"], `${here}.matchFields[${place}].key`);
    }
    return create(NodeTermSchema, {
      requirements: [
        ...matchExpressions.map(({ key, operator, values }) => ({ key, operator, values })),
        ...matchFields.map(({ operator, values }) => ({ key: HOSTNAME_LABEL, operator, values })),
      ],
    });
  });
}

function toToleration({ key, operator, value, effect }: KubernetesToleration, path: string): Toleration {
  checkChoice(operator, ["Equal", "Exists"], `${path}.operator`);
  checkChoice(effect, ["NoSchedule", "PreferNoSchedule", "NoExecute"], `${path}.effect`);
  return create(TolerationSchema, { key, anyValue: operator === "Exists", value, effect });
}
