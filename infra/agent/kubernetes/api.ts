import { once } from "node:events";
import { type IncomingMessage, request as plainRequest } from "node:http";
import { type RequestOptions, request as tlsRequest } from "node:https";
import { json, text } from "node:stream/consumers";
import { KubeConfig, Watch } from "@kubernetes/client-node";
import WebSocket from "ws";
import { quoted } from "../../../domain/refusal.js";
import { messageOf } from "../executor.js";

const SILENCE_MS = 30_000;
/** Where the client points when it has found no configuration. */
const LAST_RESORT = "http://localhost:8080";
const WORTH_REPEATING = [401, 408, 429];
const OVER_QUOTA = /exceeded quota|status unknown for quota/;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** Such as "AlreadyExists". Several reasons share a status. */
    readonly reason = "",
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

export function alreadyExists(error: unknown): boolean {
  return error instanceof ApiError && error.reason === "AlreadyExists";
}

/** The same request would be refused again. A quota frees up, and creates that race for one conflict. */
export function isRefusal(error: unknown): boolean {
  if (!(error instanceof ApiError) || error.reason === "Conflict" || OVER_QUOTA.test(error.message))
    return false;
  return error.status < 500 && !WORTH_REPEATING.includes(error.status);
}

export interface Access {
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
}

function contextProblem(config: KubeConfig): string {
  const name = config.getCurrentContext();
  const context = config.getContextObject(name);
  if (context)
    return `the kubeconfig has no cluster ${quoted(context.cluster)}, which context ${quoted(name)} names`;
  const known = config
    .getContexts()
    .map((each) => quoted(each.name))
    .join(", ");
  const problem = name ? `no context ${quoted(name)}` : "no current-context";
  return `the kubeconfig has ${problem}${known && `; give --kube-context one of ${known}`}`;
}

function loadConfig({ kubeconfig, kubeContext }: Access): KubeConfig {
  const config = new KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    throw new Error(`the kubeconfig cannot be read: ${messageOf(error).split("\n")[0]}`);
  }
  if (kubeContext) config.setCurrentContext(kubeContext);
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error(contextProblem(config));
  if (cluster.server === LAST_RESORT && cluster.name === "cluster") {
    throw new Error("no Kubernetes cluster is configured: give --kubeconfig, or run the agent in a pod");
  }
  if (cluster.server.startsWith("http:") && !cluster.skipTLSVerify) {
    throw new Error(
      `the kubeconfig's server ${cluster.server} has no TLS: use https, or set insecure-skip-tls-verify: true`,
    );
  }
  return config;
}

async function errorOf(response: IncomingMessage): Promise<ApiError> {
  const body = await text(response);
  try {
    const { message = body, reason } = JSON.parse(body);
    return new ApiError(response.statusCode ?? 0, message, reason);
  } catch {
    return new ApiError(response.statusCode ?? 0, body.trim() || `HTTP status ${response.statusCode}`);
  }
}

/**
 * Objects go to and from the API server as plain JSON, with times as text. The client's typed calls would drop
 * any field that is newer than the client.
 */
export class Api {
  readonly server: string;
  readonly watcher: Watch;
  readonly #config: KubeConfig;

  constructor(
    access: Access,
    /** Ends every call. */
    readonly signal: AbortSignal,
  ) {
    this.#config = loadConfig(access);
    this.server = this.#config.getCurrentCluster()?.server ?? "";
    this.watcher = new Watch(this.#config);
  }

  async open(
    method: string,
    path: string,
    body?: object,
    { timeout = SILENCE_MS, signal: own }: Pick<RequestOptions, "timeout" | "signal"> = {},
  ): Promise<IncomingMessage> {
    const payload = body ? JSON.stringify(body) : "";
    const headers = { "content-type": "application/json", "content-length": Buffer.byteLength(payload) };
    const signal = own ? AbortSignal.any([this.signal, own]) : this.signal;
    const options: RequestOptions = { method, headers, signal, timeout };
    await this.#config.applyToHTTPSOptions(options);
    const request = (this.server.startsWith("https:") ? tlsRequest : plainRequest)(
      this.server + path,
      options,
    );
    request.on("error", () => {}).on("timeout", () => request.destroy(new Error("the API server is silent")));
    const [response] = (await once(request.end(payload), "response")) as [IncomingMessage];
    if ((response.statusCode ?? 0) >= 300) throw await errorOf(response);
    return response;
  }

  /** Opens a WebSocket, and gives it paused. */
  async upgrade(path: string, protocols: string[]): Promise<WebSocket> {
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    const settings = { ...options, handshakeTimeout: SILENCE_MS, perMessageDeflate: false };
    const socket = new WebSocket(this.server + path, protocols, settings as WebSocket.ClientOptions);
    return new Promise((resolve, reject) => {
      socket.on("error", reject).once("open", () => {
        socket.pause();
        resolve(socket);
      });
      socket.once("unexpected-response", (_, response) => {
        void errorOf(response)
          .then(reject, reject)
          .finally(() => socket.terminate());
      });
    });
  }

  async call<T>(method: string, path: string, body?: object): Promise<T> {
    return (await json(await this.open(method, path, body))) as T;
  }

  /** Undefined if there is no such object. */
  find<T>(path: string): Promise<T | undefined> {
    return this.call<T>("GET", path).catch(unlessMissing);
  }

  async remove(path: string, options: object = {}): Promise<void> {
    await this.call("DELETE", path, options).catch(unlessMissing);
  }
}

function unlessMissing(error: unknown): undefined {
  if (!hasStatus(error, 404)) throw error;
  return undefined;
}

export function collectionPath(kind: "pods" | "services" | "ingresses", namespace: string): string {
  return `${kind === "ingresses" ? "/apis/networking.k8s.io/v1" : "/api/v1"}/namespaces/${namespace}/${kind}`;
}
