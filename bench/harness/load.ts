import { randomUUID } from "node:crypto";
import type { Sandbox } from "../../test/support/sandbox.js";
import { timed, verify } from "./figures.js";
import { envelope } from "./grpc.js";
import { debianProgram } from "./programs.js";

const CONNECTIONS = 4;
/** A generator in this one thread that is busier than this may be what limits the rate. */
const MAX_BUSY = 0.8;

export interface Load {
  readonly calls: number;
  /** Each makes its next call when its last is answered. */
  readonly callers: number;
}

/** Makes the calls from this process, and gives their rate a second. */
export async function drive(
  { calls, callers }: Load,
  call: (index: number) => Promise<unknown>,
): Promise<number> {
  let next = 0;
  const caller = async (): Promise<void> => {
    while (next < calls) await call(next++);
  };
  const before = process.cpuUsage();
  const ms = await timed(() => Promise.all(Array.from({ length: callers }, caller)));
  const { user, system } = process.cpuUsage(before);
  const utilization = (user + system) / 1000 / ms;
  if (utilization > MAX_BUSY && ms > 500) {
    console.error(
      `The load generator was ${Math.round(utilization * 100)}% busy, and may have set the pace.`,
    );
  }
  return (calls / ms) * 1000;
}

export interface Repeated extends Load {
  /** With the RPC's path. */
  readonly url: string;
  readonly message: Uint8Array;
  readonly token?: string;
}

/**
 * Repeats one unary gRPC call with h2load, which takes a few microseconds a call, and gives the rate a second.
 * It cannot see a call's status, so the caller must verify the effects.
 */
export async function h2load(
  sandbox: Sandbox,
  { url, message, token, calls, callers }: Repeated,
): Promise<number> {
  const connections = callers % CONNECTIONS === 0 ? CONNECTIONS : 1;
  const headers = [
    "content-type: application/grpc",
    "te: trailers",
    ...(token ? [`authorization: Bearer ${token}`] : []),
  ];
  const { code, stdout, stderr } = await sandbox.spawnProgram(debianProgram("h2load", "nghttp2-client"), [
    ...[`-n${calls}`, `-c${connections}`, `-m${callers / connections}`],
    ...["-d", sandbox.write(`request-${randomUUID()}`, envelope(message))],
    ...headers.flatMap((header) => ["-H", header]),
    url,
  ]).exited;
  if (code !== 0) throw new Error(`h2load failed: ${stderr}`);
  verify("answers", Number(/(\d+) succeeded/.exec(stdout)?.[1]), calls);
  return Number(/([\d.]+) req\/s/.exec(stdout)?.[1]);
}
