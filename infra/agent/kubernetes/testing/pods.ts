// Pod specs that ask for more than a container, each with the `--allow` that it needs.
const container = (more = {}) => ({ name: "main", image: "busybox", ...more });
export const podWith = (more = {}, inContainer = {}) => ({ containers: [container(inContainer)], ...more });
const secured = (securityContext) => podWith({}, { securityContext });
const mounting = (source) => podWith({ volumes: [{ name: "v", ...source }] });

/** Kubernetes' baseline standard forbids these. */
export const BEYOND_BASELINE: [string, object][] = [
  ["privileged", secured({ privileged: true })],
  [
    "privileged",
    podWith({ initContainers: [container({ name: "first", securityContext: { privileged: true } })] }),
  ],
  ["hostNetwork", podWith({ hostNetwork: true })],
  ["hostPID", podWith({ hostPID: true })],
  ["hostIPC", podWith({ hostIPC: true })],
  ["hostPath=/var/run", mounting({ hostPath: { path: "/var/run" } })],
  ["hostPort=8080", podWith({}, { ports: [{ containerPort: 80, hostPort: 8080 }] })],
  ["capability=SYS_ADMIN", secured({ capabilities: { add: ["CHOWN", "SYS_ADMIN"] } })],
  ["capability=all", secured({ capabilities: { add: ["all"] } })],
  ["procMount", podWith({ hostUsers: false }, { securityContext: { procMount: "Unmasked" } })],
  ["seLinuxOptions", secured({ seLinuxOptions: { type: "spc_t" } })],
  ["seLinuxOptions", podWith({ securityContext: { seLinuxOptions: { user: "system_u" } } })],
  ["seccompProfile", secured({ seccompProfile: { type: "Unconfined" } })],
  ["seccompProfile", podWith({ securityContext: { seccompProfile: { type: "Unconfined" } } })],
  ["appArmorProfile", secured({ appArmorProfile: { type: "Unconfined" } })],
  [
    "sysctl=kernel.msgmax",
    podWith({ securityContext: { sysctls: [{ name: "kernel.msgmax", value: "1" }] } }),
  ],
  ["probeHost=127.0.0.1", podWith({}, { livenessProbe: { tcpSocket: { host: "127.0.0.1", port: 1 } } })],
  [
    "probeHost=127.0.0.1",
    podWith({}, { lifecycle: { preStop: { httpGet: { host: "127.0.0.1", port: 1 } } } }),
  ],
];

/** The standard leaves these to the rights of whoever creates the pod, who here is the agent. */
export const BORROWED: [string, object][] = [
  ["serviceAccount=deployer", podWith({ serviceAccountName: "deployer" })],
  ["serviceAccount=deployer", podWith({ serviceAccount: "deployer" })],
  ["serviceAccount=default", podWith({ automountServiceAccountToken: true })],
  ["serviceAccount=default", mounting({ projected: { sources: [{ serviceAccountToken: { path: "t" } }] } })],
  ["secret=keys", mounting({ secret: { secretName: "keys" } })],
  ["secret=keys", mounting({ projected: { sources: [{ secret: { name: "keys" } }] } })],
  ["secret=keys", podWith({}, { envFrom: [{ secretRef: { name: "keys" } }] })],
  [
    "secret=keys",
    podWith({}, { env: [{ name: "K", valueFrom: { secretKeyRef: { name: "keys", key: "k" } } }] }),
  ],
  ["claim=db", mounting({ persistentVolumeClaim: { claimName: "db" } })],
  ["claim=db", mounting({ ephemeral: { volumeClaimTemplate: { spec: { dataSource: { name: "db" } } } } })],
  ["volume=nfs", mounting({ nfs: { server: "127.0.0.1", path: "/home" } })],
  ["volume=csi", mounting({ csi: { driver: "secrets-store.csi.k8s.io" } })],
  ["priorityClass=system-node-critical", podWith({ priorityClassName: "system-node-critical" })],
  ["allGpus", podWith({}, { env: [{ name: "NVIDIA_VISIBLE_DEVICES", value: "all" }] })],
];

export const ORDINARY: object[] = [
  podWith({ hostNetwork: false, serviceAccountName: "default" }, { ports: [{ containerPort: 80 }] }),
  secured({ privileged: false, runAsUser: 0, capabilities: { add: ["CHOWN"], drop: ["ALL"] } }),
  secured({ seccompProfile: { type: "RuntimeDefault" }, seLinuxOptions: { level: "s0:c1" } }),
  podWith({ securityContext: { sysctls: [{ name: "net.ipv4.tcp_rmem", value: "1 2 3" }] } }),
  podWith({}, { readinessProbe: { httpGet: { port: 80 } } }),
  mounting({ emptyDir: { medium: "Memory" } }),
  mounting({ configMap: { name: "settings" } }),
];
