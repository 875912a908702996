// Messages to and from a gRPC call's bytes, with the errors that Connect gives.

import type { DescMessage, Message, MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { build } from "../../../domain/wire/build.js";
import { decode } from "../../../domain/wire/decode.js";
import { encode } from "../../../domain/wire/encode.js";
import { decodeInSteps } from "../../../domain/wire/steps.js";
import { pacedSteps } from "../../support/pacing.js";
import { ENVELOPE_HEAD_BYTES } from "../guards/intake.js";

/** More may take some tens of milliseconds to decode. */
export const LARGE_MESSAGE_BYTES = 128 * 1024;

function unparsed(error: unknown): never {
  throw new ConnectError(`parse binary: ${(error as Error).message}`, Code.Internal);
}

/** A large one is decoded in steps. */
export function messageOf(schema: DescMessage, bytes: Buffer): Message | Promise<Message> {
  if (bytes.length > LARGE_MESSAGE_BYTES) {
    const view = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
    return pacedSteps(decodeInSteps(schema, view)).catch(unparsed);
  }
  try {
    // A copy, since a `bytes` field that is kept would otherwise hold the socket's whole read buffer.
    return decode(schema, new Uint8Array(bytes));
  } catch (error) {
    return unparsed(error);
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
