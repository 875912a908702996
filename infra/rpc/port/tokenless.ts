// Who may use a port that asks for no token.
import { execFile } from "node:child_process";
import type { Socket } from "node:net";
import { promisify } from "node:util";
import { Code } from "@connectrpc/connect";
import { quoted } from "../../../domain/refusal.js";
import { ignore } from "../../support/async.js";
import type { Logger } from "../../support/logger.js";
import { createLeanSide } from "../http2/lean/side.js";
import { type HostPort, isLoopback, parseHostPort } from "./address.js";
import type { Protocols } from "./listener.js";
import { peerUid } from "./peer-uid.js";

/** Long enough to make a call and read its refusal. */
const STRANGER_MS = 5_000;
const LOOK_UP_MS = 30_000;

/** Root and the listener's own account are always admitted, since both can read the listener's token. */
export interface Admission {
  /** A further account, by its number or its name. */
  readonly account?: number | string | undefined;
  readonly anyUser?: boolean | undefined;
  /** What a stranger is told to do. */
  readonly advice: string;
}

/** As `parseHostPort`, but other machines are let in only by an address that says so. */
export function parseTokenlessPort(text: string): HostPort {
  const at = parseHostPort(text);
  if (!text.startsWith(":")) return at;
  throw new Error(
    `${quoted(text)} names no host: write 127.0.0.1${text}, or 0.0.0.0${text} to let other machines in with no token`,
  );
}

/** Asks the system's name service, so that LDAP and the like count. */
async function nameOf(uid: number): Promise<string | undefined> {
  const asked = promisify(execFile)("getent", ["passwd", String(uid)], { timeout: LOOK_UP_MS });
  return (await asked.catch(() => undefined))?.stdout.split(":")[0];
}

/** Keeps other users' processes from a loopback port. Beyond loopback nothing says who calls. */
export function screened(
  protocols: Protocols,
  { host }: HostPort,
  admission: Admission,
  logger: Logger,
): Protocols {
  const { account, anyUser, advice } = admission;
  if (anyUser || !isLoopback(host)) return protocols;
  const known = new Set([0, process.getuid?.(), account]);
  const names = new Map<number, Promise<string | undefined>>();

  async function refusalOf(socket: Socket): Promise<string | undefined> {
    const uid = await peerUid(socket);
    if (uid === undefined) return `this port admits only its own user, and cannot tell who calls; ${advice}`;
    if (known.has(uid)) return undefined;
    if (typeof account === "string") {
      // Only a look-up in progress is shared, so that one that failed is tried again.
      const name = names.get(uid) ?? nameOf(uid).finally(() => names.delete(uid));
      names.set(uid, name);
      if ((await name) === account) return void known.add(uid);
    }
    return `this port admits only its own user's processes, and not those of uid ${uid}; ${advice}`;
  }

  const { http1, http2 } = protocols;
  return {
    http1:
      http1 &&
      (async (request, response) => {
        const refusal = await refusalOf(request.socket);
        if (refusal) response.writeHead(403, { connection: "close" }).end(`${refusal}\n`);
        else http1(request, response);
      }),
    http2: {
      goAway: () => http2.goAway(),
      async accept(socket) {
        socket.on("error", ignore);
        const refusal = await refusalOf(socket);
        if (socket.destroyed) return;
        if (refusal) turnAway(socket, refusal, logger);
        else http2.accept(socket);
      },
    },
  };
}

function turnAway(socket: Socket, refusal: string, logger: Logger): void {
  const status = {
    ":status": "200",
    "content-type": "application/grpc",
    "grpc-status": String(Code.PermissionDenied),
    "grpc-message": encodeURIComponent(refusal),
  };
  createLeanSide(() => (stream) => stream.end(status), logger).accept(socket);
  setTimeout(() => socket.destroy(), STRANGER_MS).unref();
}
