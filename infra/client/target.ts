import { statSync } from "node:fs";
import { Code, ConnectError } from "@connectrpc/connect";
import { DEFAULT_ADDRESS, parseAddress, SOCKET_VARIABLE, urlOf } from "./address.js";
import { findLocalServers, type LocalServer } from "./local-server.js";
import { type Login, readLogin } from "./login.js";
import { parsePin, readCertificates, type Trust } from "./trust.js";

/** Which servers to call, and as whom. */
export interface Target {
  /** Replicas of one cell, tried in order. */
  readonly addresses: readonly string[];
  /** A function is asked before each call, for the address about to be called. */
  readonly token?: string | ((address: string) => string | undefined);
  /** For an address with TLS. */
  readonly trust?: (address: string) => Trust;
  /** A Unix socket, to call in place of the addresses. */
  readonly socket?: string;
}

interface Given {
  readonly addresses?: readonly string[];
  readonly token?: string;
  readonly caPath?: string;
  readonly pin?: string;
}

type FindServers = () => readonly LocalServer[];

/** "localhost" may resolve to ::1, where someone else could be listening on the same port. */
function pinLocalhost(address: string, local: readonly LocalServer[]): string {
  const pinned = address.replace("//localhost:", "//127.0.0.1:");
  return local.some((server) => server.address === pinned) ? pinned : address;
}

/** Gives a local server's token for that server's address alone, and only while it runs. */
function localTokens(findServers: FindServers): (address: string) => string | undefined {
  const seen = new Set<string>();
  return (address) => {
    const server = findServers().find((candidate) => candidate.address === address);
    if (server) seen.add(address);
    else if (seen.has(address)) {
      // A restarting server listens a moment before it announces itself, and would refuse a bare call.
      throw new ConnectError(`the server at ${address} has stopped`, Code.Unavailable);
    }
    return server?.token || undefined;
  };
}

function agentAt(socket: string): Target {
  const owner = statSync(socket, { throwIfNoEntry: false })?.uid;
  if (owner === undefined || ![owner, 0].includes(process.getuid?.() ?? 0))
    throw new Error(
      `${SOCKET_VARIABLE} names no socket of a running job of yours: unset it, or give --address`,
    );
  return { addresses: ["http://localhost"], socket };
}

/**
 * What is given comes first, then the environment. With no address or token from those, a job calls through its
 * agent. After that, a server that this user runs on this machine
 * gives the address, or else the saved login does. Either gives a token only for its own addresses.
 */
export function resolveTarget(
  given: Given = {},
  env: NodeJS.ProcessEnv = process.env,
  findServers: FindServers = findLocalServers,
  findLogin: () => Login | undefined = readLogin,
): Target {
  const named = given.addresses ?? (env.MUSTER_ADDRESS ?? "").split(/[\s,]+/).filter(Boolean);
  const socket = named.length === 0 && !(given.token ?? env.MUSTER_TOKEN) && env[SOCKET_VARIABLE];
  if (socket) return agentAt(socket);
  const [local, login] = [findServers(), findLogin()];
  const listed = local.filter(({ kind }) => !kind);
  const found =
    listed.find((server) => server.address === DEFAULT_ADDRESS) ??
    listed[0] ??
    (login ? undefined : local.find(({ kind }) => kind === "passing"));
  const unnamed = found ? [found.address] : (login?.addresses ?? [DEFAULT_ADDRESS]);
  const past =
    named.length === 0 && local.find(({ address, kind }) => kind === "past" && unnamed.includes(address));
  if (past) throw new Error(`the server at ${past.address} shows a past state: to see it, give --address`);
  const caPath = given.caPath ?? (given.pin ? undefined : env.MUSTER_TLS_CA);
  const pin = given.pin ?? (given.caPath ? undefined : env.MUSTER_TLS_PIN);
  const trust: Trust | undefined = pin
    ? { pin: parsePin(pin) }
    : caPath
      ? { ca: readCertificates(caPath) }
      : undefined;
  // On loopback too, a bare HOST:PORT means TLS if whom to trust is given, or if that server is known to speak it.
  const known = [...(login?.addresses ?? []), ...local.map(({ address }) => address)];
  const addresses = (named.length > 0 ? named : unnamed).map((text) => {
    const secure = pinLocalhost(urlOf(text, "https"), local);
    return trust || known.includes(secure) ? secure : pinLocalhost(parseAddress(text), local);
  });
  const loginAt = (address: string): Login | undefined =>
    login?.addresses.includes(address) ? login : undefined;
  const localToken = localTokens(findServers);
  return {
    addresses,
    token:
      (given.token ?? env.MUSTER_TOKEN)?.trim() ||
      ((address) => loginAt(address)?.token || localToken(address)),
    trust(address) {
      const own = local.find((server) => server.address === address);
      if (own && !pin) return { ca: trust?.ca, pin: own.pin };
      return trust ?? { ca: loginAt(address)?.ca, pin: loginAt(address)?.pin };
    },
  };
}
