import { Code, ConnectError } from "@connectrpc/connect";
import { DEFAULT_ADDRESS, parseAddress } from "./address.js";
import { findLocalServers, type LocalServer } from "./local-server.js";
import { type Login, readLogin } from "./login.js";
import { readCertificates, type Trust } from "./trust.js";

/** Which servers to call, and as whom. */
export interface Target {
  /** Replicas of one cell, tried in order. */
  readonly addresses: readonly string[];
  /** A function is asked before each call, for the address about to be called. */
  readonly token?: string | ((address: string) => string | undefined);
  /** For an address with TLS. */
  readonly trust?: (address: string) => Trust;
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

/**
 * What is given comes first, then the environment. After those, a server that this user runs on this machine
 * gives the address, or else the saved login does. Either gives a token only for its own addresses.
 */
export function resolveTarget(
  given: { readonly addresses?: readonly string[]; readonly token?: string; readonly caPath?: string } = {},
  env: NodeJS.ProcessEnv = process.env,
  findServers: FindServers = findLocalServers,
  findLogin: () => Login | undefined = readLogin,
): Target {
  const [local, login] = [findServers(), findLogin()];
  const named = given.addresses ?? (env.MUSTER_ADDRESS ?? "").split(/[\s,]+/).filter(Boolean);
  const found = local.find((server) => server.address === DEFAULT_ADDRESS) ?? local[0];
  const unnamed = found ? [found.address] : (login?.addresses ?? [DEFAULT_ADDRESS]);
  const caPath = given.caPath ?? env.MUSTER_TLS_CA;
  const ca = caPath ? readCertificates(caPath) : undefined;
  // A bare HOST:PORT means TLS if certificates are given, or if that server is known to speak it.
  const known = [...(login?.addresses ?? []), ...local.map(({ address }) => address)];
  const addresses = (named.length > 0 ? named : unnamed).map((text) => {
    const secure = pinLocalhost(parseAddress(text).replace(/^http:/, "https:"), local);
    const isSecure = !text.includes("://") && (ca !== undefined || known.includes(secure));
    return isSecure ? secure : pinLocalhost(parseAddress(text), local);
  });
  const loginAt = (address: string): Login | undefined =>
    login?.addresses.includes(address) ? login : undefined;
  const localToken = localTokens(findServers);
  return {
    addresses,
    token:
      (given.token ?? env.MUSTER_TOKEN)?.trim() ||
      ((address) => loginAt(address)?.token || localToken(address)),
    trust: (address) => ({
      ca: ca ?? loginAt(address)?.ca,
      pinned: local.find((server) => server.address === address)?.certificate,
    }),
  };
}
