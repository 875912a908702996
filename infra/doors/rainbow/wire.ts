// What Rainbow's messages need that protobuf alone does not give: two dialects, and refusals with a status.
import { create, type DescMessage, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt";
import type { HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { invalid, Refusal } from "../../../domain/refusal.js";
import { callerFor } from "../../../domain/workflows/federation/routing.js";
import {
  type SubmitJobRequest,
  type SubmitJobResponse,
  type SubmitJobResponse_ResultType,
  SubmitJobResponseSchema,
} from "../../../gen/rainbow/rainbow_pb.js";
import { parseDocuments } from "../../formats/documents.js";
import { MAX_JOBSPEC_BYTES } from "../../formats/jobspec.js";
import { isList, isMapping } from "../../formats/kubernetes/tree.js";
import { REQUEST_ID } from "../../rpc/door.js";
import { errorOfRefusal } from "../../rpc/guards/errors.js";

/** The tag of a Timestamp's seconds, with which no algorithm's name starts. */
const SECONDS_TAG = 0x08;
const EARLY_STATUS_FIELD = 3;
const END_OF_YEAR_9999 = 253_402_300_799n;

export function callerIn(context: HandlerContext, cluster?: string): Caller & { requestId: string } {
  return { ...callerFor(cluster), requestId: context.values.get(REQUEST_ID) };
}

/** Clients rely on an error, so the response that has the status for a refusal travels as its detail. */
export async function orRefusal<Desc extends DescMessage, Result>(
  desc: Desc,
  refused: (denied: boolean, refusal: Refusal) => MessageInitShape<Desc>,
  answer: () => Promise<Result>,
): Promise<Result> {
  try {
    return await answer();
  } catch (cause) {
    if (!(cause instanceof Refusal)) throw cause;
    const error = errorOfRefusal(cause);
    error.details.unshift({ desc, value: refused(cause.code === "denied", cause) });
    throw error;
  }
}

/** One out of range could be stored, but never shown. */
export function checkSent(sent: Timestamp | undefined): Timestamp | undefined {
  if (
    !sent ||
    (sent.seconds >= 0n && sent.seconds <= END_OF_YEAR_9999 && sent.nanos >= 0 && sent.nanos < 1e9)
  )
    return sent;
  throw invalid("sent", "is not a time from 1970 to 9999");
}

export function algorithmOf({ selectAlgorithm }: SubmitJobRequest): string {
  return selectAlgorithm[0] === SECONDS_TAG ? "" : Buffer.from(selectAlgorithm).toString();
}

export function sentOf({ selectAlgorithm, sent }: SubmitJobRequest): Timestamp | undefined {
  if (selectAlgorithm[0] !== SECONDS_TAG) return checkSent(sent);
  try {
    return checkSent(fromBinary(TimestampSchema, selectAlgorithm));
  } catch {
    throw invalid("sent", "is not a time from 1970 to 9999");
  }
}

function hasListOfResources(jobspec: string): boolean {
  try {
    const tree = parseDocuments(jobspec.slice(0, MAX_JOBSPEC_BYTES), "")[0]?.tree ?? null;
    return isMapping(tree) && isList(tree.resources ?? null);
  } catch {
    return false;
  }
}

export function isEarly(request: SubmitJobRequest): boolean {
  const { selectAlgorithm, selectOptions, satisfyOnly, sent, jobspec } = request;
  if (selectAlgorithm.length > 0) return selectAlgorithm[0] === SECONDS_TAG;
  return !satisfyOnly && !sent && Object.keys(selectOptions).length === 0 && hasListOfResources(jobspec);
}

interface SubmitAnswer extends Partial<Pick<SubmitJobResponse, "jobid" | "cluster" | "clusters">> {
  readonly requestId: string;
  readonly status: SubmitJobResponse_ResultType;
}

export function submitResponse(early: boolean, answer: SubmitAnswer): SubmitJobResponse {
  if (!early) return create(SubmitJobResponseSchema, answer);
  const { requestId, jobid, status } = answer;
  const $unknown = [{ no: EARLY_STATUS_FIELD, wireType: WireType.Varint, data: Uint8Array.of(status) }];
  return { ...create(SubmitJobResponseSchema, { requestId, jobid }), $unknown };
}
