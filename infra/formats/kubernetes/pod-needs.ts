import { quoted } from "../../../domain/refusal.js";
import type { Container } from "../../../gen/k8s.io/core/container_pb.js";
import type { PodSpec } from "../../../gen/k8s.io/core/pod_pb.js";
import { isSidecar } from "./pod-requests.js";

/** The names whose values are set: not empty, false or absent. */
function given(settings: Readonly<Record<string, unknown>>): string[] {
  return Object.keys(settings).filter((name) => {
    const value = settings[name];
    return Array.isArray(value) ? value.length > 0 : Boolean(value);
  });
}

function containerNeeds(container: Container, volumes: ReadonlySet<string>): string[] {
  const mounts = [...container.volumeMounts, ...container.volumeDevices];
  return [
    ...mounts.filter(({ name }) => !volumes.has(name)).map(({ name }) => `volume ${quoted(name)}`),
    ...container.envFrom.map(({ secretRef, configMapRef }) =>
      secretRef
        ? `secret ${quoted(secretRef.localObjectReference?.name ?? "")}`
        : `config map ${quoted(configMapRef?.localObjectReference?.name ?? "")}`,
    ),
    ...container.env.flatMap(({ name, valueFrom }) => {
      if (!valueFrom) return [];
      const { secretKeyRef, configMapKeyRef } = valueFrom;
      const source = quoted((secretKeyRef ?? configMapKeyRef)?.localObjectReference?.name ?? "");
      const what = secretKeyRef
        ? `secret ${source}`
        : configMapKeyRef
          ? `config map ${source}`
          : "a pod field";
      return [`${what} for variable ${quoted(name)}`];
    }),
    ...(container.lifecycle?.postStart ? [`the postStart hook of container ${quoted(container.name)}`] : []),
  ];
}

/** What the pod cannot run correctly without, and only Kubernetes provides. */
export function needsKubernetes(spec: PodSpec): string[] {
  const volumes = new Set(spec.volumes.map(({ name }) => name));
  const { affinity, hostAliases, dnsConfig, resourceClaims, schedulingGates, ephemeralContainers } = spec;
  const needs = [
    ...[...volumes].map((name) => `volume ${quoted(name)}`),
    ...[...spec.initContainers, ...spec.containers].flatMap((container) =>
      containerNeeds(container, volumes),
    ),
    ...spec.initContainers.filter(isSidecar).map(({ name }) => `sidecar container ${quoted(name)}`),
    ...given({
      hostAliases,
      dnsConfig,
      resourceClaims,
      schedulingGates,
      ephemeralContainers,
      podAffinity: affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
      podAntiAffinity: affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    }),
  ];
  return [...new Set(needs)];
}

/** The settings that shape a container or its supervision, which a host process runs without. */
export function kubernetesOnly(spec: PodSpec): string[] {
  const { securityContext, runtimeClassName, hostname, subdomain, topologySpreadConstraints, affinity } =
    spec;
  const ofPod = given({
    securityContext,
    runtimeClassName,
    hostname,
    subdomain,
    topologySpreadConstraints,
    serviceAccountName: spec.serviceAccountName || spec.serviceAccount,
    restartPolicy: spec.restartPolicy !== "Never" && spec.restartPolicy,
    "preferred affinity": [affinity?.nodeAffinity, affinity?.podAffinity, affinity?.podAntiAffinity].some(
      (rules) => rules?.preferredDuringSchedulingIgnoredDuringExecution.length,
    ),
  });
  const ofContainers = [...spec.initContainers, ...spec.containers].flatMap(
    ({ securityContext, livenessProbe, readinessProbe, startupProbe, lifecycle, stdin, tty }) =>
      given({
        securityContext,
        livenessProbe,
        readinessProbe,
        startupProbe,
        preStop: lifecycle?.preStop,
        stdin,
        tty,
      }),
  );
  return [...new Set([...ofPod, ...ofContainers])];
}
