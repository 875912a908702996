// A real etcd, kube-apiserver and kube-scheduler on loopback. No kubelet or controller runs: tests write in their place.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { KubeConfig, KubernetesObjectApi, loadAllYaml, PatchStrategy } from "@kubernetes/client-node";
import { Api } from "../../infra/agent/kubernetes/api.js";
import { freePorts } from "./free-ports.js";
import { eventually } from "./process.js";
import { condaWith } from "./python.js";
import { ROOT, Sandbox } from "./sandbox.js";

const flagsOf = (flags) => Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

const stamped = ({ ms, text }) => `${new Date(ms).toISOString().replace("Z", "000000Z")} ${text}`;

export class Kubernetes extends Sandbox {
  /** Plain JSON calls, as the cluster's admin. */
  api!: Api;
  objects!: KubernetesObjectApi;
  /** Holds the shipped service account's token, and leads through a line that `cut` breaks. */
  agentConfig = "";
  private readonly servers: Server[] = [];
  private readonly sockets = new Set<Socket>();
  private readonly logs = new Map<string, { ms: number; text: string }[]>();
  /** The responses that follow a log, each with its pod. */
  private readonly followers = new Map<ServerResponse, string>();
  private isCut = false;
  private kubeletPort = 0;

  async start(): Promise<void> {
    const bin = await condaWith("kubernetes-server=1.34.3", "etcd=3.4.16");
    const [client, peer, port] = await freePorts(3);
    const [etcd, peers] = [`http://127.0.0.1:${client}`, `http://127.0.0.1:${peer}`];
    this.spawnProgram(
      join(bin, "etcd"),
      flagsOf({
        "data-dir": this.path("etcd"),
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": `default=${peers}`,
      }),
    );
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const key = this.write("accounts.key", privateKey.export({ type: "pkcs1", format: "pem" }));
    const token = randomUUID();
    const server = this.spawnProgram(
      join(bin, "kube-apiserver"),
      flagsOf({
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": this.path("certs"),
        "endpoint-reconciler-type": "none",
        "allow-privileged": true,
        "authorization-mode": "RBAC",
        "token-auth-file": this.write("tokens.csv", `${token},admin,admin,system:masters\n`),
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/24",
        "kubelet-preferred-address-types": "InternalIP",
      }),
    );
    const kubeconfig = this.writeConfig("admin", port, token);
    this.api = new Api({ kubeconfig }, new AbortController().signal);
    await server.until(async () => (await this.api.open("GET", "/readyz")).resume());
    const scheduling = { kubeconfig, "secure-port": 0, "leader-elect": false };
    this.spawnProgram(join(bin, "kube-scheduler"), flagsOf(scheduling));

    const config = new KubeConfig();
    config.loadFromFile(kubeconfig);
    this.objects = KubernetesObjectApi.makeApiClient(config);
    const manifest = readFileSync(join(ROOT, "deploy/kubernetes-rbac.yaml"), "utf8");
    for (const object of loadAllYaml(manifest)) await this.objects.create(object);
    await eventually(() => this.addDefaultAccount("default"));
    const path = "/api/v1/namespaces/muster/serviceaccounts/muster-agent/token";
    const { status } = await this.api.call<{ status: { token: string } }>("POST", path, { spec: {} });
    this.agentConfig = this.writeConfig("agent", await this.listen(this.lineTo(port)), status.token);
    this.kubeletPort = await this.listen(this.logServer());
  }

  addDefaultAccount(namespace: string) {
    return this.objects.create({
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { name: "default", namespace },
    });
  }

  async addNode(name: string, allocatable: object, labels = {}): Promise<void> {
    const status = {
      capacity: { pods: "110", ...allocatable },
      conditions: [{ type: "Ready", status: "True" }],
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: this.kubeletPort } },
    };
    await this.api.call("POST", "/api/v1/nodes", {
      metadata: { name, labels: { "kubernetes.io/hostname": name, ...labels } },
      status,
    });
    // The node controller would take away the not-ready taint.
    await this.patchNode(name, { taints: [] });
  }

  patchNode(name: string, spec: object) {
    const node = { apiVersion: "v1", kind: "Node", metadata: { name }, spec };
    return this.objects.patch(node, undefined, undefined, undefined, undefined, PatchStrategy.MergePatch);
  }

  /** Writes part of a pod's status, as its kubelet would. */
  async setStatus(path: string, status: Record<string, unknown>): Promise<void> {
    await eventually(async () => {
      const pod = await this.api.call<{ status: object }>("GET", path);
      return this.api.call("PUT", `${path}/status`, { ...pod, status: { ...pod.status, ...status } });
    }, 10_000);
    if (status.phase !== "Succeeded" && status.phase !== "Failed") return;
    for (const [response, pod] of this.followers) if (path.endsWith(`/${pod}`)) response.end();
  }

  /** Adds to the log of a pod's containers. */
  print(pod: string, ...lines: string[]): void {
    const added = lines.map((text) => ({ ms: Date.now(), text }));
    this.logs.set(pod, [...(this.logs.get(pod) ?? []), ...added]);
    for (const [response, followed] of this.followers)
      if (followed === pod && !response.writableEnded) response.write(added.map(stamped).join(""));
  }

  isFollowed(pod: string): boolean {
    return [...this.followers.values()].includes(pod);
  }

  /** From now on, only what is printed later is served. */
  rotate(pod: string): void {
    this.logs.delete(pod);
  }

  /** Has the API server answer as to a lost race for a quota, for pods with the label, until the result is called. */
  async conflictOn(label: string): Promise<() => void> {
    let allowed = false;
    const status = { code: 409, reason: "Conflict", message: "the object has been modified" };
    const hook = createTlsServer(this.identity(), async (request, response) => {
      const { request: review, ...kind } = await json(request);
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ ...kind, response: { uid: review.uid, allowed, status } }));
    });
    const url = `https://127.0.0.1:${await this.listen(hook)}`;
    const webhook = {
      name: "conflict.muster.test",
      clientConfig: { url, caBundle: this.identity().cert.toString("base64") },
      rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }],
      objectSelector: { matchExpressions: [{ key: label, operator: "Exists" }] },
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
    };
    const hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    await this.api.call("POST", hooks, { metadata: { name: label }, webhooks: [webhook] });
    const metadata = { name: "probe", labels: { [label]: "" } };
    const probe = { metadata, spec: { containers: [{ name: "c", image: "x" }] } };
    await eventually(() =>
      this.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", probe).then(
        () => false,
        (error) => error.status === 409,
      ),
    );
    return () => {
      allowed = true;
    };
  }

  /** Breaks the agent's connections, and refuses new ones until the result is called. */
  cut(): () => void {
    this.isCut = true;
    for (const socket of this.sockets) socket.destroy();
    return () => {
      this.isCut = false;
    };
  }

  override async close(): Promise<void> {
    this.cut();
    for (const server of this.servers) server.close();
    await super.close();
  }

  private writeConfig(name: string, port: number, token: string): string {
    const cluster = {
      server: `https://127.0.0.1:${port}`,
      "certificate-authority": this.path("certs/apiserver.crt"),
    };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    };
    return this.write(`${name}.kubeconfig`, JSON.stringify(config));
  }

  private async listen(server: Server): Promise<number> {
    this.servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  }

  private lineTo(port: number): Server {
    return createServer((near) => {
      if (this.isCut) return void near.destroy();
      const far = connect(port, "127.0.0.1");
      this.sockets.add(near);
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        from
          .on("error", () => {})
          .on("close", () => to.destroy())
          .pipe(to);
      }
    });
  }

  private identity() {
    const [cert, key] = ["crt", "key"].map((kind) => readFileSync(this.path(`certs/apiserver.${kind}`)));
    return { cert, key };
  }

  /** The one route of a kubelet that the API server passes `pods/log` on to. */
  private logServer(): Server {
    return createTlsServer(this.identity(), (request, response) => {
      const { pathname, searchParams } = new URL(request.url as string, "https://kubelet");
      const sinceMs = Date.parse(searchParams.get("sinceTime") ?? "") || 0;
      const pod = pathname.split("/")[3];
      const lines = (this.logs.get(pod) ?? []).filter(({ ms }) => ms >= sinceMs);
      response.write(lines.map(stamped).join(""));
      if (!searchParams.has("follow")) return void response.end();
      this.followers.set(response, pod);
      response.on("close", () => this.followers.delete(response)).flushHeaders();
    });
  }
}
