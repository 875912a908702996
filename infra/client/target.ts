import { Code, ConnectError } from "@connectrpc/connect";
import { DEFAULT_ADDRESS, parseAddress } from "./address.js";
import { findLocalServers, type LocalServer } from "./local-server.js";

/** Which servers to call, and as whom. */
export interface Target {
  /** Replicas of one cell, tried in order. */
  readonly addresses: readonly string[];
  /** A function is asked before each call, for the address about to be called. */
  readonly token?: string | ((address: string) => string | undefined);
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

/** What is given comes first, then the environment, then a server that this user runs on this machine. */
export function resolveTarget(
  given: { readonly addresses?: readonly string[]; readonly token?: string } = {},
  env: NodeJS.ProcessEnv = process.env,
  findServers: FindServers = findLocalServers,
): Target {
  const local = findServers();
  const named = given.addresses ?? (env.MUSTER_ADDRESS ?? "").split(/[\s,]+/).filter(Boolean);
  const found = local.find((server) => server.address === DEFAULT_ADDRESS) ?? local[0];
  const addresses = named.length > 0 ? named.map(parseAddress) : [found?.address ?? DEFAULT_ADDRESS];
  return {
    addresses: addresses.map((address) => pinLocalhost(address, local)),
    token: (given.token ?? env.MUSTER_TOKEN)?.trim() || localTokens(findServers),
  };
}
