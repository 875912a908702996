import { gunzipSync, inflateSync } from "node:zlib";
import { Code } from "@connectrpc/connect";
import { quoted } from "../../domain/refusal.js";
import { ENVELOPE_HEAD_BYTES } from "../rpc/guards/intake.js";
import type { CallStream, RequestBody } from "../rpc/http2/stream.js";
import { envelop } from "../rpc/lanes/envelopes.js";
import { failure, MAX_RELAYED_BYTES, type Reply } from "./call.js";

const HEADERS = { ":status": "200", "content-type": "application/grpc" };
const OK = { "grpc-status": "0" };
const TOO_LARGE = failure(Code.ResourceExhausted, `the request is larger than ${MAX_RELAYED_BYTES} bytes`);
const FULL = failure(Code.Unavailable, "the relay holds all the requests that it can; try again");
const CUT_OFF = failure(Code.Canceled, "the client went away");
const EXPANDERS = new Map([
  ["gzip", gunzipSync],
  ["deflate", inflateSync],
]);

function unpack(body: Buffer, encoding: string): Buffer | Reply {
  if (body.length < ENVELOPE_HEAD_BYTES || body.readUInt32BE(1) !== body.length - ENVELOPE_HEAD_BYTES) {
    return failure(Code.InvalidArgument, "the request is not one gRPC message");
  }
  const message = body.subarray(ENVELOPE_HEAD_BYTES);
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

/** Reads a unary request, or gives its refusal. `hold` counts its bytes, and says whether there is room for them. */
export async function readRequest(
  body: RequestBody,
  encoding: string | undefined,
  hold: (bytes: number) => boolean,
): Promise<Buffer | Reply> {
  const chunks: Buffer[] = [];
  let size = 0;
  for (; ; await body.more()) {
    for (const chunk of body.take()) {
      size += chunk.length;
      if (size > ENVELOPE_HEAD_BYTES + MAX_RELAYED_BYTES) return TOO_LARGE;
      if (!hold(chunk.length)) return FULL;
      chunks.push(chunk);
    }
    if (body.state !== "open") break;
  }
  if (body.state === "cut") return CUT_OFF;
  const request = unpack(Buffer.concat(chunks), encoding ?? "identity");
  return !Buffer.isBuffer(request) || request.length <= size || hold(request.length - size) ? request : FULL;
}

export function respond(stream: CallStream, { response, code, message, details }: Reply): void {
  if (code === 0) {
    stream.respond(HEADERS);
    stream.end(OK, envelop(response));
    return;
  }
  const status = { "grpc-status": String(code), "grpc-message": encodeURIComponent(message) };
  stream.end({ ...HEADERS, ...status, ...(details === "" ? {} : { "grpc-status-details-bin": details }) });
}
