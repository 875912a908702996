import { Code, ConnectError } from "@connectrpc/connect";
import type { Refusal, RefusalCode } from "../../../domain/refusal.js";
import { BadFieldSchema } from "../../../gen/muster/v1/job_service_pb.js";

const CODES: Record<RefusalCode, Code> = {
  invalid: Code.InvalidArgument,
  "not-found": Code.NotFound,
  "already-exists": Code.AlreadyExists,
  "wrong-state": Code.FailedPrecondition,
  unauthenticated: Code.Unauthenticated,
  denied: Code.PermissionDenied,
  exhausted: Code.ResourceExhausted,
  unavailable: Code.Unavailable,
  unimplemented: Code.Unimplemented,
};

/** An error travels in trailers, escaped and up to three times over, and gRPC clients take 8 KiB of those. */
const MAX_MESSAGE_BYTES = 1200;

export function errorOfRefusal({ code, message, path, problem }: Refusal): ConnectError {
  const value = { path: fitTrailer(path), problem: fitTrailer(problem) };
  const details = path ? [{ desc: BadFieldSchema, value }] : [];
  return new ConnectError(fitTrailer(message), CODES[code], undefined, details);
}

/** Also replaces half a surrogate pair, which cannot be escaped. */
export function fitTrailer(text: string): string {
  const bytes = Buffer.from(text);
  return bytes.length > MAX_MESSAGE_BYTES ? `${bytes.toString("utf8", 0, MAX_MESSAGE_BYTES)}…` : `${bytes}`;
}
