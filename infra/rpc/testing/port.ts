import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:http2";
import { text } from "node:stream/consumers";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";
import { Refusal } from "../../../domain/refusal.js";
import { createLogger } from "../../support/logger.js";
import { readCredentials } from "../guards/identity.js";
import { openPort, type PortOptions } from "../port/port.js";
import { Echo, echoDoor } from "./echo.js";

const ROLES = { ada: "user", bob: "user", root: "admin", node: "agent" };

export const as = (token: string) => ({ headers: { authorization: `Bearer ${token}` } });

/** A port for one test, at which each of `ROLES` has its own name for a token. */
export async function echoPort(options: Partial<PortOptions> = {}, doors = [echoDoor]) {
  const logged = [];
  const revoked = new Set<string>();
  const port = await openPort({
    listen: { host: "127.0.0.1", port: 0 },
    logger: createLogger({ output: { write: (line) => logged.push(JSON.parse(line)) } }),
    authenticate(authorization) {
      const { token: user } = readCredentials(authorization);
      if (!Object.hasOwn(ROLES, user)) throw new Refusal("unauthenticated", "no such token");
      const lapsed = () => (revoked.has(user) ? new Refusal("unauthenticated", "revoked") : undefined);
      return { caller: { user, groups: [], role: ROLES[user] }, lapsed };
    },
    ...options,
  });
  if (doors.length > 0) port.serve(doors);
  const sessionManager = new Http2SessionManager(port.address);
  const transport = createGrpcTransport({ baseUrl: port.address, sessionManager });
  onTestFinished(async () => {
    sessionManager.abort();
    await port.close();
  });
  return { ...port, logged, revoked, transport, echo: createClient(Echo, transport) };
}

export async function failureOf(call: Promise<unknown> | AsyncIterable<unknown>): Promise<ConnectError> {
  try {
    await (Symbol.asyncIterator in call ? collect(call) : call);
  } catch (error) {
    return ConnectError.from(error);
  }
  throw new Error("the call succeeded");
}

export async function collect<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** Unlike `fetch`, this sends any `Host` and `Origin`. */
export async function http1(url: string, { body = undefined, ...options } = {}) {
  const sent = request(url, { method: body === undefined ? "GET" : "POST", agent: false, ...options }).end(
    body,
  );
  const [response] = await once(sent, "response");
  sent.on("error", () => {});
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export function envelope(bytes: Uint8Array, flags = 0, length = bytes.length): Buffer {
  const head = Buffer.from([flags, 0, 0, 0, 0]);
  head.writeUInt32BE(length, 1);
  return Buffer.concat([head, bytes]);
}

/** Sends gRPC calls byte for byte as given. */
export function rawGrpc(address: string) {
  const session = connect(address, { maxSessionMemory: 1024 });
  onTestFinished(() => session.destroy());
  return async (path: string, chunks: Uint8Array[], headers = {}) => {
    const stream = session.request({
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      ...headers,
    });
    const answer = { headers: {}, trailers: {}, body: Buffer.alloc(0) };
    stream.on("response", (headers) => Object.assign(answer.headers, headers));
    stream.on("trailers", (trailers) => Object.assign(answer.trailers, trailers));
    stream.on("data", (data) => Object.assign(answer, { body: Buffer.concat([answer.body, data]) }));
    for (const chunk of chunks) stream.write(chunk);
    await once(stream.end(), "end");
    stream.close();
    return answer;
  };
}
