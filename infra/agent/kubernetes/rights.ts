// What a pod asks for beyond its own containers: Kubernetes' baseline Pod Security Standard, and what else would
// lend a user the rights of the agent.
import type { V1Container, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import { fitsIn, parseResources } from "../../../domain/capacity/resources.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { podRequests } from "../../formats/kubernetes/pod-requests.js";
import { toPodSpec } from "../../formats/kubernetes/pod-spec.js";
import { shellWord } from "../../support/words.js";
import { allows, type Right, spelled } from "./allowances.js";

export const VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES";
const DEFAULT = "default";
const USUAL_CAPABILITIES = [
  ...["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"],
  ...["NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"],
];
const SAFE_SYSCTLS = [
  "kernel.shm_rmid_forced",
  ...[
    ...["ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range"],
    ...["tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes", "tcp_keepalive_time"],
    ...["tcp_notsent_lowat", "tcp_rmem", "tcp_slow_start_after_idle", "tcp_syncookies", "tcp_wmem"],
  ].map((name) => `net.ipv4.${name}`),
];
const CONTAINER_TYPES = ["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"];
/** Their names are those of the fields of a volume. Any other source reaches storage that the pod's author chose. */
const JUDGED_SOURCES = [
  ...["name", "emptyDir", "configMap", "downwardAPI", "image"],
  ...["hostPath", "secret", "projected", "persistentVolumeClaim", "ephemeral"],
];
const CONFINED_PROFILE = /^((runtime|docker)\/default|localhost\/.*|)$/;

/** A right, or something false where none is needed. */
type Asked = Right | false | undefined | "" | 0;

function each(kind: Right["kind"], values: readonly (string | undefined)[]): Right[] {
  return values.flatMap((value) => (value === undefined ? [] : { kind, value }));
}

function ofSecurityContext(context: V1PodSpec["securityContext"] | V1Container["securityContext"]): Asked[] {
  const { seLinuxOptions: { type = "", user, role } = {}, ...rest } = context ?? {};
  return [
    (user || role || !CONTAINER_TYPES.includes(type)) && { kind: "seLinuxOptions" },
    rest.seccompProfile?.type === "Unconfined" && { kind: "seccompProfile" },
    rest.appArmorProfile?.type === "Unconfined" && { kind: "appArmorProfile" },
    rest.windowsOptions?.hostProcess && { kind: "privileged" },
    ...each("serviceAccount", [rest.windowsOptions?.gmsaCredentialSpecName]),
  ];
}

function ofContainer(container: V1Container): Asked[] {
  const { securityContext, lifecycle, ports = [], env = [], envFrom = [] } = container;
  const { privileged, capabilities, procMount = "Default" } = securityContext ?? {};
  const { livenessProbe, readinessProbe, startupProbe } = container;
  const handlers = [livenessProbe, readinessProbe, startupProbe, lifecycle?.postStart, lifecycle?.preStop];
  return [
    ...ofSecurityContext(securityContext),
    privileged && { kind: "privileged" },
    procMount !== "Default" && { kind: "procMount" },
    ...each("capability", capabilities?.add?.filter((name) => !USUAL_CAPABILITIES.includes(name)) ?? []),
    ...ports.map(({ hostPort }): Asked => !!hostPort && { kind: "hostPort", value: String(hostPort) }),
    ...each(
      "probeHost",
      handlers.flatMap((handler) => [handler?.httpGet?.host, handler?.tcpSocket?.host]).filter(Boolean),
    ),
    ...each("secret", [
      ...env.map(({ valueFrom }) => valueFrom?.secretKeyRef?.name),
      ...envFrom.map(({ secretRef }) => secretRef?.name),
    ]),
    env.some(({ name, value = "?" }) => name === VISIBLE_DEVICES && !["void", "none"].includes(value)) && {
      kind: "allGpus",
    },
  ];
}

function ofVolume(volume: V1Volume, account: string): Asked[] {
  const projected = volume.projected?.sources ?? [];
  const { dataSource, dataSourceRef, volumeName, selector } =
    volume.ephemeral?.volumeClaimTemplate?.spec ?? {};
  return [
    // Only the very path: below it, a job could leave a link to anywhere for the next to mount.
    ...each("hostPath", [volume.hostPath && (volume.hostPath.path ?? "")]),
    ...each("secret", [volume.secret?.secretName, ...projected.map(({ secret }) => secret?.name)]),
    projected.some((source) => source.serviceAccountToken) && { kind: "serviceAccount", value: account },
    ...each("claim", [volume.persistentVolumeClaim?.claimName, dataSource?.name, dataSourceRef?.name]),
    (volumeName || selector) && { kind: "claim" },
    ...each(
      "volume",
      Object.keys(volume).filter((source) => !JUDGED_SOURCES.includes(source)),
    ),
  ];
}

function ofAnnotation([key, value]: [string, string]): Asked {
  if (CONFINED_PROFILE.test(value)) return undefined;
  if (key.startsWith("container.apparmor.security.beta.kubernetes.io/")) return { kind: "appArmorProfile" };
  return /^(container\.)?seccomp\.security\.alpha\.kubernetes\.io\//.test(key) && { kind: "seccompProfile" };
}

export function accountOf(spec: V1PodSpec): string {
  return spec.serviceAccountName || spec.serviceAccount || DEFAULT;
}

/** `spec` is what goes to Kubernetes, which a caller of Muster's own API can make differ from the rest of its job. */
function rightsOf({ spec: job }: Assignment, spec: V1PodSpec): Right[] {
  const { containers, initContainers = [], ephemeralContainers = [], volumes = [], priorityClassName } = spec;
  const account = accountOf(spec);
  const sysctls = spec.securityContext?.sysctls?.map(({ name }) => name) ?? [];
  const ingressKeys = job?.exposures.flatMap(({ annotations }) => Object.keys(annotations)) ?? [];
  const asked: Asked[] = [
    job?.namespace && job.namespace !== DEFAULT && { kind: "namespace", value: job.namespace },
    (account !== DEFAULT || spec.automountServiceAccountToken) && { kind: "serviceAccount", value: account },
    ...(["hostNetwork", "hostPID", "hostIPC"] as const).map((kind) => spec[kind] && { kind }),
    ...ofSecurityContext(spec.securityContext),
    ...each(
      "sysctl",
      sysctls.filter((name) => !SAFE_SYSCTLS.includes(name)),
    ),
    ...[...containers, ...initContainers, ...ephemeralContainers].flatMap(ofContainer),
    ...volumes.flatMap((volume) => ofVolume(volume, account)),
    ...Object.entries(job?.annotations ?? {}).map(ofAnnotation),
    // An ingress controller runs a snippet with its own rights, which reach every namespace's secrets.
    ingressKeys.some((key) => /snippet/i.test(key)) && { kind: "ingressSnippet" },
    // The server has checked the job's own class.
    priorityClassName &&
      priorityClassName !== job?.priorityClass && { kind: "priorityClass", value: priorityClassName },
  ];
  return asked.flatMap((right) => right || []);
}

/** Throws if a user's pod asks for what the agent does not allow. */
export function checkRights(assignment: Assignment, spec: V1PodSpec, allowed: readonly Right[]): void {
  const { pod, byAdmin } = assignment;
  if (byAdmin || !pod) return;
  const lacking = rightsOf(assignment, spec).filter((right) => !allows(allowed, right));
  const words = [...new Set(lacking.map(spelled))];
  if (words.length > 0) {
    const flags = words.map((word) => `--allow ${shellWord(word)}`).join(" ");
    throw new Error(`only admins' jobs may use ${words.join(", ")} here, unless the agent has ${flags}`);
  }
  if (pod.kubernetesSpec.length === 0) return;
  const held = parseResources(podRequests(toPodSpec(pod), "kubernetesSpec"), "kubernetesSpec");
  if (!fitsIn(held, parseResources(pod.requests, "requests")))
    throw new Error("its Kubernetes spec asks for more resources than its requests, by which it was placed");
}
