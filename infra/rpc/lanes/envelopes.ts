// Messages to and from a gRPC call's bytes, with the errors that Connect gives.
import type { DescMessage, Message, MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { build } from "../../../domain/wire/build.js";
import { decode } from "../../../domain/wire/decode.js";
import { encode } from "../../../domain/wire/encode.js";
import { ENVELOPE_HEAD_BYTES } from "../guards/intake.js";

export function messageOf(schema: DescMessage, bytes: Buffer): Message {
  try {
    // A copy, since a `bytes` field that is kept would otherwise hold the socket's whole read buffer.
    return decode(schema, new Uint8Array(bytes));
  } catch (error) {
    throw new ConnectError(`parse binary: ${(error as Error).message}`, Code.Internal);
  }
}

export function envelop(bytes: Uint8Array): Buffer {
  const envelope = Buffer.allocUnsafe(ENVELOPE_HEAD_BYTES + bytes.length);
  envelope[0] = 0;
  envelope.writeUInt32BE(bytes.length, 1);
  envelope.set(bytes, ENVELOPE_HEAD_BYTES);
  return envelope;
}

export function envelopeOf(
  schema: DescMessage,
  reply: MessageInitShape<DescMessage>,
  maxBytes: number,
): Buffer {
  const message = build(schema, reply);
  let bytes: Uint8Array;
  try {
    bytes = encode(schema, message);
  } catch (error) {
    throw new ConnectError(`serialize binary: ${(error as Error).message}`, Code.Internal);
  }
  if (bytes.length <= maxBytes) return envelop(bytes);
  const problem = `message size ${bytes.length} is larger than configured writeMaxBytes ${maxBytes}`;
  throw new ConnectError(problem, Code.ResourceExhausted);
}
