// A job calls through its agent, as its owner.

import type { Token } from "../../gen/muster/v1/access_pb.js";
import { Refusal } from "../refusal.js";
import type { Caller } from "./caller.js";
import { lapseOf } from "./tokens.js";

/** What a job needs to submit and steer jobs, which includes seeing where they could run. */
const JOB_CALLS =
  /^muster\.v1\.((Job|Session)Service\/|PayloadService\/(Find|Put)|(Queue|Node)Service\/(Get|List)|TokenService\/GetCaller$)/;
/** What a job needs to run its own steps. */
const CONFINED_CALLS = /^muster\.v1\.(SessionService\/|JobService\/GetJob$)/;

/**
 * `tokenId` names the token that the job was submitted with, if any. Without that token the job may finish,
 * but start nothing that would outlive it.
 */
export function callerFromJob(
  job: { readonly id: string; readonly owner: string; readonly tokenId: string },
  tokens: ReadonlyMap<string, Token>,
  nowMs: number,
): Caller {
  const token = tokens.get(job.tokenId);
  const isConfined = job.tokenId !== "" && (!token || lapseOf(token, nowMs) !== undefined);
  const groups = isConfined ? [] : (token?.groups ?? []);
  return {
    user: job.owner,
    groups,
    role: "user",
    tokenId: job.tokenId || undefined,
    fromJob: { id: job.id, isConfined },
  };
}

export function requireJobCall({ fromJob }: Caller, callName: string): void {
  if (!fromJob || (fromJob.isConfined ? CONFINED_CALLS : JOB_CALLS).test(callName)) return;
  throw new Refusal(
    "denied",
    fromJob.isConfined
      ? `the token that job ${fromJob.id} was submitted with no longer holds, so the job may not call ${callName}`
      : `inside a job, Muster acts on jobs alone; for ${callName}, give --token, or unset MUSTER_SOCKET to use your login`,
  );
}
