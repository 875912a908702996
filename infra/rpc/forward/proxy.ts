import {
  type ClientHttp2Stream,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from "node:http2";
import type { Writable } from "node:stream";
import { ConnectError } from "@connectrpc/connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { Refusal } from "../../../domain/refusal.js";
import type { Access } from "../door.js";
import { type Exchange, headerOf } from "../exchange.js";
import { FORWARDED_HEADER, type GuardChain, REQUEST_ID_HEADER } from "../guards/chain.js";
import type { Line, Upstream } from "./upstream.js";

/** These describe one connection, or name the site, which this server has checked and the writer does not know. */
const NOT_PASSED_ON =
  /^(:|access-control-|(connection|keep-alive|proxy-connection|transfer-encoding|upgrade|http2-settings|te|expect|host|origin)$)/;
const HALF_OPEN_GRACE_MS = 200;

const WRITER_LOST = new Refusal("unavailable", "the writer went away before it had answered; try again");

function passedOn(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_PASSED_ON.test(name)));
}

/**
 * Passes a call to the writer as it came, credentials included, and its answer back. Returns false, having
 * done nothing, if this server has become the writer. It throws only while a refusal can still be sent.
 */
export async function forward(
  exchange: Exchange,
  access: Access,
  upstream: Upstream,
  guards: GuardChain,
): Promise<boolean> {
  const { call } = exchange;
  await guards.admit(call, access);
  const line = await (headerOf(exchange, FORWARDED_HEADER)
    ? upstream.untilWriter()
    : upstream.reach(call.signal));
  if (line) await relay(exchange, line, guards);
  else guards.meter.release(call);
  return line !== undefined;
}

function relay(exchange: Exchange, line: Line, guards: GuardChain): Promise<void> {
  const { call, request, response } = exchange;
  const output: Writable = response;
  const stream = open(exchange, line);
  const cancel = (): void => stream.close(constants.NGHTTP2_CANCEL);
  let trailers: OutgoingHttpHeaders | undefined;
  let answered = false;

  stream.on("error", () => {});
  stream.once("trailers", (received) => {
    trailers = passedOn(received);
  });
  stream.once("response", (headers, flags) => {
    answered = true;
    response.statusCode = headers[":status"] ?? 200;
    for (const [name, value] of Object.entries(passedOn(headers))) response.setHeader(name, value ?? "");
    // gRPC takes a status in the headers only if they end the stream.
    if (flags & constants.NGHTTP2_FLAG_END_STREAM && "stream" in response && !response.stream.destroyed) {
      response.stream.respond(
        { ...response.getHeaders(), ":status": response.statusCode },
        { endStream: true },
      );
      stream.resume();
    } else {
      response.writeHead(response.statusCode);
      stream.pipe(output, { end: false });
    }
  });
  request.pipe(stream);
  if (call.signal.aborted) cancel();
  else call.signal.addEventListener("abort", cancel);

  return new Promise((resolve, reject) => {
    const finish = (): void => {
      stream.off("end", finish).off("close", finish);
      const whole = stream.readableEnded && !stream.rstCode && !line.session.destroyed;
      request.unpipe(stream).resume();
      stream.unpipe(output).close();
      line.calls--;
      const cause = call.interruption ?? WRITER_LOST;
      if (!answered) {
        reject(cause);
        return;
      }
      const isGrpc = /^application\/grpc(\+|$)/.test(headerOf(exchange, "content-type") ?? "");
      if (isGrpc) end(exchange, trailers ?? statusOf(ConnectError.from(guards.explain(cause, call))));
      else if (whole) end(exchange, trailers);
      // An answer that was cut short must not look complete.
      else response.destroy(new Error(cause.message));
      resolve();
    };
    stream.once("end", finish).once("close", finish);
  });
}

function open({ call, request }: Exchange, line: Line): ClientHttp2Stream {
  const headers = {
    ...passedOn(call.head.headers),
    ...{ ":method": request.method, ":path": request.url, te: "trailers" },
    ...{ [REQUEST_ID_HEADER]: call.requestId, [FORWARDED_HEADER]: "1" },
  };
  try {
    return line.session.request(headers, { endStream: false });
  } catch {
    line.calls--;
    throw WRITER_LOST;
  }
}

function statusOf(error: ConnectError): OutgoingHttpHeaders {
  return Object.fromEntries(setTrailerStatus(new Headers(), error));
}

function end({ response }: Exchange, trailers: OutgoingHttpHeaders | undefined): void {
  if (!("stream" in response)) return void response.end();
  const { stream } = response;
  if (stream.destroyed) return;
  // A client that never ends its side would keep the stream open for ever.
  const closeSoon = (): unknown => setTimeout(() => stream.close(), HALF_OPEN_GRACE_MS).unref();
  if (stream.writableEnded) return void closeSoon();
  stream.once("wantTrailers", closeSoon);
  if (trailers) response.addTrailers(trailers);
  response.end();
}
