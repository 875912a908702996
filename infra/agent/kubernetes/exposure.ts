// The services and ingresses of one pod.
import type {
  KubernetesListObject,
  KubernetesObject,
  V1Ingress,
  V1ObjectMeta,
  V1Pod,
  V1Service,
} from "@kubernetes/client-node";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { type Exposure, ExposureKind } from "../../../gen/muster/v1/spec_pb.js";
import { hostAndPort, ownPorts } from "../ports.js";
import { type Api, collectionPath, hasStatus } from "./api.js";
import { type Place, POD_LABEL, placeOf } from "./manifest.js";

export interface IngressSettings {
  /** Ingresses get host names under it. */
  readonly ingressDomain?: string;
  readonly ingressClass?: string;
}

export interface Exposed {
  readonly addresses: Record<number, string>;
  readonly notes: string[];
}

/** Takes what an earlier try made, and never what belongs to something else. */
async function ensure<T extends KubernetesObject>(
  api: Api,
  kind: "services" | "ingresses",
  object: T,
): Promise<T> {
  const { namespace = "", name = "", labels } = object.metadata ?? {};
  const path = collectionPath(kind, namespace);
  try {
    return await api.call<T>("POST", path, object);
  } catch (error) {
    const found = hasStatus(error, 409) ? await api.find<T>(`${path}/${name}`) : undefined;
    if (!found || found.metadata?.labels?.[POD_LABEL] !== labels?.[POD_LABEL]) throw error;
    return found;
  }
}

function serviceOf(metadata: V1ObjectMeta, pod: V1Pod, { kind, ports, clusterIp }: Exposure): V1Service {
  const declared = pod.spec?.containers.flatMap((container) => container.ports ?? []) ?? [];
  const protocolsOf = (port: number): string[] => {
    const found = declared.filter(({ containerPort }) => containerPort === port);
    return found.length > 0 ? found.map(({ protocol = "TCP" }) => protocol) : ["TCP"];
  };
  const spec = {
    selector: { [POD_LABEL]: pod.metadata?.name ?? "" },
    ports: ports.flatMap((port) =>
      protocolsOf(port).map((protocol) => ({ name: `${protocol.toLowerCase()}-${port}`, port, protocol })),
    ),
    ...(kind === ExposureKind.NODE_PORT ? { type: "NodePort" } : !clusterIp && { clusterIP: "None" }),
  };
  return { metadata, spec };
}

function ingressOf(
  metadata: V1ObjectMeta,
  exposure: Exposure,
  hostOf: (port: number) => string,
  ingressClassName?: string,
): V1Ingress {
  const { ports, tls, certName } = exposure;
  const rules = ports.map((number) => {
    const backend = { service: { name: metadata.name ?? "", port: { number } } };
    return { host: hostOf(number), http: { paths: [{ path: "/", pathType: "Prefix", backend }] } };
  });
  const secretName = certName || `${metadata.namespace}-tls-certificate`;
  return {
    metadata: { ...metadata, annotations: { ...exposure.annotations, ...metadata.annotations } },
    spec: { ingressClassName, rules, tls: tls ? [{ hosts: ports.map(hostOf), secretName }] : undefined },
  };
}

/** Makes them, owned by the pod, and says where each port is reached. */
export async function expose(
  api: Api,
  assignment: Assignment,
  pod: V1Pod,
  { ingressDomain, ingressClass, nodeHost }: IngressSettings & { readonly nodeHost: string },
): Promise<Exposed> {
  const exposed: Exposed = { addresses: {}, notes: [] };
  const { namespace, name: podName } = placeOf(assignment);
  const ownerReferences = [{ apiVersion: "v1", kind: "Pod", name: podName, uid: pod.metadata?.uid ?? "" }];
  for (const [index, asked] of (assignment.spec?.exposures ?? []).entries()) {
    const exposure = { ...asked, ports: ownPorts(assignment, asked.ports) };
    if (exposure.ports.length === 0) continue;
    if (exposure.kind === ExposureKind.INGRESS && !ingressDomain) {
      exposure.kind = ExposureKind.NODE_PORT;
      exposed.notes.push("a node port stands in for an ingress: the agent has no --ingress-domain");
    }
    const rankSuffix = assignment.worldSize > 1 ? `-${assignment.rank}` : "";
    const name = asked.name ? asked.name + rankSuffix : `${podName}-${index}`;
    const metadata = { namespace, name, labels: pod.metadata?.labels, ownerReferences };
    const service = await ensure(api, "services", serviceOf(metadata, pod, exposure));
    const hostOf = (port: number): string => `p${port}-${podName}.${namespace}.${ingressDomain}`;
    if (exposure.kind === ExposureKind.INGRESS) {
      await ensure(api, "ingresses", ingressOf(metadata, exposure, hostOf, ingressClass));
    }
    for (const { port, nodePort } of service.spec?.ports ?? []) {
      if (exposure.kind === ExposureKind.INGRESS) exposed.addresses[port] = hostOf(port);
      else if (nodePort) exposed.addresses[port] ??= hostAndPort(nodeHost, nodePort);
      else exposed.addresses[port] ??= `${name}.${namespace}.svc:${port}`;
    }
  }
  return exposed;
}

/** The garbage collector would take them too, but maybe only after the job's next run has asked for their names. */
export async function withdraw(api: Api, { namespace, name }: Place): Promise<void> {
  const query = new URLSearchParams({ labelSelector: `${POD_LABEL}=${name}` });
  for (const kind of ["ingresses", "services"] as const) {
    const path = collectionPath(kind, namespace);
    const { items } = await api.call<KubernetesListObject<KubernetesObject>>("GET", `${path}?${query}`);
    for (const { metadata } of items) await api.remove(`${path}/${metadata?.name}`);
  }
}
