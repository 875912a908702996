import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { gunzipSync, inflateSync } from "node:zlib";
import { Code } from "@connectrpc/connect";
import { quoted } from "../../domain/refusal.js";
import { failure, MAX_RELAYED_BYTES, type Reply } from "./call.js";

const HEAD_BYTES = 5;
const HEADERS = { ":status": 200, "content-type": "application/grpc" };
const OK = { "grpc-status": "0" };
const TOO_LARGE = failure(Code.ResourceExhausted, `the request is larger than ${MAX_RELAYED_BYTES} bytes`);
const EXPANDERS = new Map([
  ["gzip", gunzipSync],
  ["deflate", inflateSync],
]);

function unpack(body: Buffer, encoding: string): Buffer | Reply {
  if (body.length < HEAD_BYTES || body.readUInt32BE(1) !== body.length - HEAD_BYTES) {
    return failure(Code.InvalidArgument, "the request is not one gRPC message");
  }
  const message = body.subarray(HEAD_BYTES);
  if (body[0] === 0) return message;
  const expand = EXPANDERS.get(encoding);
  if (!expand) return failure(Code.Unimplemented, `use gzip, not ${quoted(encoding)}`);
  try {
    return expand(message, { maxOutputLength: MAX_RELAYED_BYTES });
  } catch (error) {
    if (error instanceof RangeError) return TOO_LARGE;
    return failure(Code.InvalidArgument, `the request is not valid ${encoding}: ${(error as Error).message}`);
  }
}

/** Reads a unary request, or refuses it. `hold` counts its bytes, and says whether there is room for them. */
export function readRequest(
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  hold: (bytes: number) => boolean,
  onRequest: (request: Buffer) => void,
): void {
  const chunks: Buffer[] = [];
  let size = 0;
  const full = (): Reply =>
    failure(Code.Unavailable, "the relay holds all the requests that it can; try again");
  stream.on("data", (chunk: Buffer) => {
    if (stream.headersSent) return;
    size += chunk.length;
    if (size > HEAD_BYTES + MAX_RELAYED_BYTES) respond(stream, TOO_LARGE);
    else if (hold(chunk.length)) chunks.push(chunk);
    else respond(stream, full());
  });
  stream.on("end", () => {
    // A reset also ends the stream, and what came before it is not a request.
    if (stream.headersSent || stream.aborted || stream.destroyed) return;
    const request = unpack(Buffer.concat(chunks.splice(0)), String(headers["grpc-encoding"] ?? "identity"));
    if (!Buffer.isBuffer(request)) respond(stream, request);
    else if (request.length <= size || hold(request.length - size)) onRequest(request);
    else respond(stream, full());
  });
}

export function respond(stream: ServerHttp2Stream, { response, code, message, details }: Reply): void {
  if (stream.destroyed || stream.closed || stream.headersSent) return;
  if (code !== 0) {
    const status = { "grpc-status": String(code), "grpc-message": encodeURIComponent(message) };
    const payloads = details === "" ? {} : { "grpc-status-details-bin": details };
    stream.respond({ ...HEADERS, ...status, ...payloads }, { endStream: true });
    return;
  }
  const envelope = Buffer.allocUnsafe(HEAD_BYTES + response.length);
  envelope[0] = 0;
  envelope.writeUInt32BE(response.length, 1);
  envelope.set(response, HEAD_BYTES);
  stream.respond(HEADERS, { waitForTrailers: true });
  stream.once("wantTrailers", () => stream.sendTrailers(OK));
  stream.end(envelope);
}
