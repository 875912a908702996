// Who may be let into a job, and what the log keeps of it.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { SessionOpenedSchema } from "../../gen/muster/v1/job_events_pb.js";
import type {
  OpenSessionRequest,
  SessionTarget,
  WriteSessionRequest,
} from "../../gen/muster/v1/session_service_pb.js";
import type { Caller } from "../access/caller.js";
import type { Submitter } from "../capacity/filters.js";
import { invalid, Refusal } from "../refusal.js";
import { checkLine } from "../text.js";
import { checkEnv, checkNoNul, checkTerminal } from "./check-spec.js";
import { checkSignal } from "./signals.js";

export const DEFAULT_SESSION_LINGER_SECONDS = 600;
export const DEFAULT_POD_LINGER_SECONDS = 1_800;
export const MAX_WRITE_BYTES = 2 ** 18;
const MAX_PATH_LENGTH = 4_096;
const MAX_PORT = 65_535;

/** A session has the rights of the job's account, so no grant in a queue gives one. */
export function requireEntry(caller: Caller, jobId: string, { owner, byAdmin }: Submitter): void {
  if (caller.role === "admin" || caller.fromJob?.id === jobId) return;
  if (caller.fromJob?.isConfined)
    throw new Refusal("denied", `job ${caller.fromJob.id} may enter only itself`);
  if (caller.user !== owner)
    throw new Refusal("denied", `only the owner of job ${jobId} and admins may enter it`);
  if (byAdmin)
    throw new Refusal(
      "denied",
      `job ${jobId} was submitted with an admin's token, and entering it needs one too`,
    );
}

export function checkOpening({ id, target }: OpenSessionRequest): SessionTarget["kind"] {
  if (!/^[\w-]{16,64}(\.\d{1,10})?$/.test(id))
    throw invalid("id", 'must be 16 to 64 letters, digits, "-" and "_"');
  const kind = target?.kind;
  if (!kind?.case) throw invalid("target", "is required");
  if (kind.case === "port" && !(kind.value >= 1 && kind.value <= MAX_PORT))
    throw invalid("target.port", `must be from 1 to ${MAX_PORT}`);
  if (kind.case === "path") checkLine(kind.value, "target.path", MAX_PATH_LENGTH);
  if (kind.case === "exec") {
    const { command, env, workingDir, terminal } = kind.value;
    if (command[0] === "") throw invalid("target.exec.command", "starts with an empty word");
    checkLine(command[0] ?? "", "target.exec.command", MAX_PATH_LENGTH);
    checkNoNul([...command, workingDir], "target.exec");
    checkEnv(env, "target.exec.env");
    checkTerminal(terminal, "target.exec.terminal");
  }
  return kind;
}

export function checkWrite({ data, resize, signal }: WriteSessionRequest): void {
  if (data.length > MAX_WRITE_BYTES) throw invalid("data", `may have at most ${MAX_WRITE_BYTES} bytes`);
  checkTerminal(resize, "resize");
  if (signal) checkSignal(signal, "signal");
}

/** A command's arguments and environment may be secret, and the log is for ever. */
export function audited(
  target: SessionTarget["kind"],
): MessageInitShape<typeof SessionOpenedSchema>["target"] {
  if (target.case === "exec") return { case: "program", value: target.value.command[0] ?? "" };
  return target.case === "port" || target.case === "path" ? target : undefined;
}
