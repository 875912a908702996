import { BlockList, isIP, isIPv6 } from "node:net";
import { quoted } from "../../../domain/refusal.js";

export interface HostPort {
  /** An IPv6 address has no brackets here. */
  readonly host: string;
  readonly port: number;
}

const MAX_PORT = 65_535;
const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Reads `HOST:PORT`, `[IPv6]:PORT`, or `:PORT` for every interface. */
export function parseHostPort(text: string): HostPort {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > MAX_PORT || (bracketed !== undefined && !isIPv6(bracketed))) {
    throw new Error(`${quoted(text)} is not HOST:PORT, such as 127.0.0.1:50051`);
  }
  return { host: bracketed ?? (plain || "0.0.0.0"), port: Number(port) };
}

export function formatHostPort({ host, port }: HostPort): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  // A call may be checked for this, and the list is slow to ask.
  if (host === "127.0.0.1" || host === "::1" || host === "::ffff:127.0.0.1") return true;
  if (!isIP(host)) return host.toLowerCase() === "localhost";
  return LOOPBACK.check(host, isIPv6(host) ? "ipv6" : "ipv4");
}

export function isEveryInterface(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}
