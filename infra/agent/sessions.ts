import type { MessageInitShape } from "@bufbuild/protobuf";
import type { PodRef, SessionAnswerSchema, SessionRequest } from "../../gen/muster/v1/agent_service_pb.js";
import type { SessionTarget } from "../../gen/muster/v1/session_service_pb.js";
import { reasonOf } from "./files.js";
import type { SessionCall, SessionReply } from "./supervisor/session.js";

/** How an executor lets people into its pods. Both methods throw the reason for a failure. */
export interface SessionHost {
  /** Does nothing if the session is open already. */
  open(ref: PodRef, id: string, target: SessionTarget["kind"], lingerMs: number): Promise<void>;
  call(ref: PodRef, id: string, call: SessionCall): Promise<SessionReply>;
}

/** The command that writes a tar archive with one top entry: `path`, or what it links to. */
export function tarCommand(path: string): string[] {
  const script =
    'p=$(readlink -f -- "$1") || p=$1; exec tar -c -f - -C "$(dirname -- "$p")" "./$(basename -- "$p")"';
  return ["sh", "-c", script, "sh", path];
}

async function carryOut(
  host: SessionHost | undefined,
  { ref, id, kind }: SessionRequest,
): Promise<SessionReply> {
  if (!host || !ref) throw new Error("this node's executor has no sessions");
  if (kind.case === "read") return host.call(ref, id, { kind: "read", offset: Number(kind.value.offset) });
  if (kind.case === "close") return host.call(ref, id, { kind: "close" });
  if (kind.case === "write") {
    const { offset, data, eof, readOffset, resize, signal } = kind.value;
    const offsets = { offset: Number(offset), readOffset: Number(readOffset) };
    return host.call(ref, id, {
      kind: "write",
      ...offsets,
      data: Buffer.from(data).toString("base64"),
      eof,
      resize,
      signal,
    });
  }
  if (!kind.value?.target?.kind.case) throw new Error("this node's agent is too old for such a session");
  await host.open(ref, id, kind.value.target.kind, 1000 * kind.value.lingerSeconds);
  return {};
}

export async function answerSession(
  host: SessionHost | undefined,
  request: SessionRequest,
): Promise<MessageInitShape<typeof SessionAnswerSchema>> {
  const { requestId } = request;
  try {
    const { chunks = [], end, offset = 0, inputClosed } = await carryOut(host, request);
    const output = chunks.map(({ data, stderr }) => ({ data: Buffer.from(data, "base64"), stderr }));
    return {
      requestId,
      output: end ? [...output, { end }] : output,
      written: { offset: BigInt(offset), inputClosed },
    };
  } catch (error) {
    return { requestId, error: reasonOf(error) };
  }
}
