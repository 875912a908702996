// The sessions that the agent holds itself: connections to a pod's ports, and copies of its files.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { listenerUids } from "../../rpc/port/peer-uid.js";
import { tarCommand } from "../sessions.js";
import type { End, Line } from "../supervisor/session.js";
import type { Account } from "./accounts.js";
import { toolPath } from "./programs.js";
import { become } from "./run-as.js";

const CONNECT_TIMEOUT_MS = 5_000;

async function dial(hosts: readonly string[], port: number): Promise<Socket> {
  for (const host of hosts) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true }).on("error", () => {});
    try {
      await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
      return socket;
    } catch {
      socket.destroy();
    }
  }
  throw new Error(`nothing listens on port ${port} of its node`);
}

/**
 * Host jobs share their node's ports, and some ports trust whoever has the agent's account. So a pod in another
 * account reaches only what that account listens on.
 */
export async function portLine(port: number, host: string, account: Account): Promise<Line> {
  const owners = become(account).length > 0 ? await listenerUids(port) : [account.uid];
  if (owners.some((uid) => uid !== account.uid))
    throw new Error(`what listens on port ${port} of its node is not a process of ${account.name}`);
  const socket = await dial(owners.length > 0 ? ["127.0.0.1", "::1", host] : [], port);
  const ended = new Promise<End>((resolve) => {
    socket.once("end", () => resolve({ exitCode: 0 }));
    socket.once("close", () => resolve({ exitCode: 1, message: "the connection was reset" }));
  });
  // Input that has been taken is still delivered.
  const hangUp = (): void => (socket.writableEnded ? socket.destroySoon() : void socket.destroy());
  return { input: socket, stdout: socket, ended, hangUp };
}

/** Reads the files as the pod's account. */
export async function archiveLine(path: string, account: Account): Promise<Line> {
  const [program = "", ...args] = [...become(account), ...tarCommand(path)];
  const child = spawn(program, args, {
    cwd: "/",
    env: { PATH: toolPath() },
    stdio: ["ignore", "pipe", "pipe"],
  });
  await once(child, "spawn");
  const ended = new Promise<End>((resolve) =>
    child.once("close", (code) => resolve({ exitCode: code ?? 1 })),
  );
  return { stdout: child.stdout, stderr: child.stderr, ended, hangUp: () => child.kill("SIGKILL") };
}
