import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { Refusal } from "../../domain/refusal.js";
import { decode } from "../../domain/wire/decode.js";
import { errorOfRefusal, fitTrailer } from "../rpc/guards/errors.js";
import { DEFAULT_LIMITS } from "../rpc/guards/limits.js";
import { checkBinaryShape } from "../rpc/guards/shape.js";
import type { Logger } from "../support/logger.js";
import { type Cancellation, failure, type Handler, type RelayedCall, type Reply, success } from "./call.js";

export const DETAILS_TRAILER = "grpc-status-details-bin";
/** A larger one would break the stream that carries it, each time it was sent. */
const MAX_RESPONSE_BYTES = DEFAULT_LIMITS.responseBytes - 1024;

export function decodeRequest<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
): MessageShape<Schema> {
  checkBinaryShape(schema, bytes, DEFAULT_LIMITS);
  try {
    // A copy, since a `bytes` field that is kept would otherwise hold all that came with it.
    return decode(schema, new Uint8Array(bytes));
  } catch (error) {
    throw new Refusal("invalid", `the request is not a ${schema.typeName}: ${(error as Error).message}`);
  }
}

/** Runs a call on the server. It gives the refusal itself if the call is to be sent again. */
export async function answer(
  handler: Promise<Handler>,
  call: RelayedCall,
  cancellation: Cancellation,
  logger: Logger,
): Promise<Reply | Refusal> {
  try {
    const response = await (await handler)(call, cancellation);
    if (response.length <= MAX_RESPONSE_BYTES) return success(response);
    return failure(Code.ResourceExhausted, `the response is larger than ${MAX_RESPONSE_BYTES} bytes`);
  } catch (err) {
    if (err instanceof Refusal && err.code === "unavailable") return err;
    const known = err instanceof Refusal ? errorOfRefusal(err) : err;
    if (known instanceof ConnectError) {
      return failure(known.code, fitTrailer(known.rawMessage), known.metadata.get(DETAILS_TRAILER) ?? "");
    }
    if (!cancellation.reason) logger.error({ call: call.method, requestId: call.id, err }, "call failed");
    return failure(Code.Internal, `internal error; see request ${call.id} in the server's log`);
  }
}
