import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { stateDir } from "../support/paths.js";
import { parseAddress } from "./address.js";

/** A server that this user is running on this machine. */
export interface LocalServer {
  readonly address: string;
  /** Its admin token; empty if it asks for none. */
  readonly token: string;
  /** If it serves TLS. Its certificate need not name the loopback address. */
  readonly pin?: string | undefined;
  /** A server of the past is called only by its address, and a passing one if there is no other and no login. */
  readonly kind?: "past" | "passing" | undefined;
  readonly pid: number;
  readonly startMs: number;
}

/** A home directory may be shared by many machines, and a process id means something on only one. */
function recordsDir(state: string): string {
  return join(state, "running", encodeURIComponent(hostname()));
}

function readRecord(path: string): LocalServer | undefined {
  try {
    const { address, token, pin, kind, pid, startMs } = JSON.parse(readFileSync(path, "utf8"));
    // Throws if the server is gone. Anyone may have its port by now, and must not be sent its token.
    process.kill(pid, 0);
    return {
      address: parseAddress(address),
      token: String(token),
      pin,
      kind,
      pid,
      startMs: Number(startMs),
    };
  } catch {
    return undefined;
  }
}

function recordPaths(state: string): string[] {
  try {
    const names = readdirSync(recordsDir(state)).filter((name) => name.endsWith(".json"));
    return names.map((name) => join(recordsDir(state), name));
  } catch {
    return [];
  }
}

/** Newest first. */
export function findLocalServers(state = stateDir()): LocalServer[] {
  return recordPaths(state)
    .flatMap((path) => readRecord(path) ?? [])
    .sort((a, b) => b.startMs - a.startMs);
}

/** Lets this user's clients find the server that this process runs. Returns a function that undoes it. */
export function announceLocalServer(
  server: Pick<LocalServer, "address" | "pin" | "kind"> & { readonly token?: string },
  state = stateDir(),
): () => void {
  const url = new URL(parseAddress(server.address));
  if (url.hostname === "0.0.0.0" || url.hostname === "[::]") url.hostname = "127.0.0.1";
  const record: LocalServer = {
    address: url.origin,
    token: server.token ?? "",
    pin: server.pin,
    kind: server.kind,
    pid: process.pid,
    startMs: Date.now(),
  };
  for (const stale of recordPaths(state)) if (!readRecord(stale)) rmSync(stale, { force: true });
  mkdirSync(recordsDir(state), { recursive: true, mode: 0o700 });
  const path = join(recordsDir(state), `${process.pid}-${url.port}.json`);
  writeFileSync(`${path}.new`, JSON.stringify(record), { mode: 0o600 });
  renameSync(`${path}.new`, path);
  return () => rmSync(path, { force: true });
}
