import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Code, type ConnectError } from "@connectrpc/connect";
import { codeToHttpStatus, errorToJson } from "@connectrpc/connect/protocol-connect";
import { Refusal } from "../../../domain/refusal.js";
import type { Access, HttpRequest, HttpResponse, HttpRoute } from "../door.js";
import { awaitReader, bodyOf, countedReply, type Exchange, headerOf, webHeaders } from "../exchange.js";
import type { Call } from "../guards/call.js";
import type { GuardChain } from "../guards/chain.js";
import { Intake } from "../guards/intake.js";
import { guardStream } from "../guards/stream.js";
import { valuesOf } from "../lanes/context.js";
import { compileTemplate, type Template } from "./template.js";

export const JSON_TYPE = { "content-type": "application/json" };

/** A plain route or a REST binding, as the gateway serves it. */
export interface Route {
  readonly name: string;
  readonly method: string;
  readonly template: Template;
  readonly access: Access;
  readonly isQuery: boolean | undefined;
  readonly maxBytes: number;
  handle(request: HttpRequest, call: Call): HttpResponse | Promise<HttpResponse>;
  encodeError(error: ConnectError, httpStatus: number): string;
}

export function connectErrorJson(error: ConnectError): string {
  return JSON.stringify(errorToJson(error, undefined));
}

export function plainRoute(route: HttpRoute, maxBytes: number, guards: GuardChain): Route {
  return {
    name: `${route.method} ${route.path}`,
    method: route.method,
    template: compileTemplate(route.path),
    access: route.access,
    isQuery: route.method === "GET",
    maxBytes,
    async handle(request, call) {
      const response = await route.handle(request);
      const { body } = response;
      return isStream(body) ? { ...response, body: guardStream(() => body, guards, call, call) } : response;
    },
    encodeError: connectErrorJson,
  };
}

export async function serveRoute(route: Route, exchange: Exchange, guards: GuardChain): Promise<void> {
  const { call } = exchange;
  let answer: HttpResponse;
  try {
    await guards.admit(call, route.access);
    answer = await route.handle(requestOf(route, exchange, guards), call);
  } catch (error) {
    answer = errorResponse(guards.explain(error, call), route.encodeError);
  }
  const { body = "" } = answer;
  if (isStream(body)) return send(exchange, { ...answer, body: countedReply(exchange, guards, body) });
  if (!call.interruption) awaitReader(exchange, guards, body.length);
  await send(exchange, answer);
}

export function errorResponse(error: ConnectError, encode: Route["encodeError"]): HttpResponse {
  const status = codeToHttpStatus(error.code);
  const headers: Record<string, string> = { ...JSON_TYPE };
  if (error.code === Code.Unauthenticated) headers["www-authenticate"] = 'Bearer realm="muster"';
  if (error.code === Code.Unavailable) headers["retry-after"] = "1";
  return { status, headers, body: encode(error, status) };
}

export async function send({ request, response }: Exchange, answer: HttpResponse): Promise<void> {
  const { status = 200, headers, body = "" } = answer;
  response.statusCode = status;
  response.setHeader("x-content-type-options", "nosniff");
  for (const [name, value] of Object.entries(headers ?? {})) response.setHeader(name, value);
  const output: Writable = response;
  if (!isStream(body)) output.end(body);
  else if (request.method === "HEAD") output.end();
  else await pipeline(body, output);
}

function isStream(body: HttpResponse["body"]): body is AsyncIterable<string> {
  return typeof body === "object" && Symbol.asyncIterator in body;
}

function requestOf(route: Route, exchange: Exchange, guards: GuardChain): HttpRequest {
  const { call, request } = exchange;
  const target = request.url ?? "";
  const authority = headerOf(exchange, ":authority") ?? headerOf(exchange, "host");
  const origin = `${call.head.encrypted ? "https" : "http"}://${authority}`;
  const format = {
    maxBytes: route.maxBytes,
    encoding: headerOf(exchange, "content-encoding"),
    binary: undefined,
  };
  return {
    url: new URL((URL.canParse(origin) ? origin : "http://localhost") + target),
    params: route.template.params(pathOf(target)),
    values: valuesOf(call),
    signal: call.signal,
    requestHeader: webHeaders(call),
    text: async () => decodeText(await new Intake(guards, call, format).whole(bodyOf(exchange))),
  };
}

export function pathOf(target: string): string {
  const query = target.indexOf("?");
  return query < 0 ? target : target.slice(0, query);
}

function decodeText(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal("invalid", "the request's body is not UTF-8");
  }
}
