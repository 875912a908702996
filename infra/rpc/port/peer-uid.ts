// Linux lists every TCP socket with its owner, which tells a loopback port who is calling.
import { closeSync, openSync, readSync } from "node:fs";
import { isIPv4, type Socket } from "node:net";
import { endianness } from "node:os";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";

/** The kernel's list is not read in one piece, so a socket can be missed while others come and go. */
const ATTEMPTS = 3;
/** A reading takes milliseconds, so it waits for a pause of `pauseMs` between callers, up to `mostMs`. */
const GATHERING = { pauseMs: 1, mostMs: 50 };
/** Other work gets a turn after this much reading. */
const SLICE_MS = 4;
const PAGE_BYTES = 65_536;
/** Established, or finished with sending. */
const CONNECTED = /: (\w+:\w{4} \w+:\w{4}) 0[145] \S+ \S+ \S+ +(\d+) +\d+ (\d+) /g;
const LISTENING = /:(\w{4}) \w+:\w{4} 0A \S+ \S+ \S+ +(\d+) /g;
const LOOPBACK_V6 = Buffer.from("00000000000000000000000000000001", "hex");
const MAPPED_V4 = Buffer.from("00000000000000000000ffff", "hex");

/** Each form in which the kernel may write a caller's end and ours. */
type Ends = readonly string[];

interface Reading {
  readonly callers: Ends[];
  readonly owners: Promise<ReadonlyMap<string, number>>;
}

let latest: Promise<unknown> = Promise.resolve();
let next: Reading | undefined;

/** Whole lines. The kernel gives a page for each call, which would cost more on the thread pool than it does here. */
function* pagesOf(path: string): Generator<string> {
  const bytes = Buffer.allocUnsafe(PAGE_BYTES);
  let file: number | undefined;
  try {
    file = openSync(path, "r");
    for (let rest = "", size = readSync(file, bytes); size > 0; size = readSync(file, bytes)) {
      const text = rest + bytes.toString("latin1", 0, size);
      rest = text.slice(text.lastIndexOf("\n") + 1);
      yield text.slice(0, text.length - rest.length);
    }
  } catch {
    // A system without the table says nothing of its sockets.
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

async function* readTables(): AsyncGenerator<string> {
  let untilMs = performance.now() + SLICE_MS;
  for (const name of ["tcp", "tcp6"]) {
    for (const page of pagesOf(`/proc/net/${name}`)) {
      yield page;
      if (performance.now() < untilMs) continue;
      await setImmediate();
      untilMs = performance.now() + SLICE_MS;
    }
  }
}

/** The accounts that listen on the port, at any address. */
export async function listenerUids(port: number): Promise<number[]> {
  const uids: number[] = [];
  for await (const page of readTables())
    for (const [, hex = "", uid] of page.matchAll(LISTENING))
      if (Number.parseInt(hex, 16) === port) uids.push(Number(uid));
  return uids;
}

/** It takes in callers until it starts to read, so that no answer is older than its question. */
async function readOwners(callers: readonly Ends[]): Promise<Map<string, number>> {
  const untilMs = performance.now() + GATHERING.mostMs;
  for (let count = 0; count < callers.length && performance.now() < untilMs; await sleep(GATHERING.pauseMs))
    count = callers.length;
  next = undefined;
  const wanted = new Set(callers.flat());
  const owners = new Map<string, number>();
  for await (const page of readTables()) {
    for (const [, form = "", uid, inode] of page.matchAll(CONNECTED)) {
      // A socket that its process has closed has no inode, and may be listed as root's.
      if (wanted.has(form) && inode !== "0") owners.set(form, Number(uid));
    }
    if (owners.size === callers.length) break;
  }
  return owners;
}

/** Connections that arrive together share one reading. */
async function ownerOf(ends: Ends): Promise<number | undefined> {
  if (!next) {
    const callers: Ends[] = [];
    next = { callers, owners: latest.then(() => readOwners(callers)) };
    latest = next.owners;
  }
  next.callers.push(ends);
  const owners = await next.owners;
  return ends.map((form) => owners.get(form)).find((uid) => uid !== undefined);
}

/** An IPv4 address is listed in IPv6's form if its socket has both stacks, as gRPC's do. */
function hexOf(address: string): string[] {
  const v4 = isIPv4(address) ? Buffer.from(address.split(".").map(Number)) : undefined;
  const forms = v4 ? [v4, Buffer.concat([MAPPED_V4, v4])] : address === "::1" ? [LOOPBACK_V6] : [];
  return forms.map((bytes) =>
    (endianness() === "LE" ? Buffer.from(bytes).swap32() : bytes).toString("hex").toUpperCase(),
  );
}

const USUAL = { address: "127.0.0.1", hex: hexOf("127.0.0.1") };

function formsOf(address = "", port = 0): string[] {
  const suffix = `:${port.toString(16).toUpperCase().padStart(4, "0")}`;
  return (address === USUAL.address ? USUAL.hex : hexOf(address)).map((hex) => hex + suffix);
}

/** The account at the other end of a loopback connection. Undefined if the system does not say. */
export async function peerUid(socket: Socket): Promise<number | undefined> {
  const ours = formsOf(socket.localAddress, socket.localPort);
  const ends = formsOf(socket.remoteAddress, socket.remotePort).map(
    (theirs, form) => `${theirs} ${ours[form]}`,
  );
  for (let attempt = 0; attempt < ATTEMPTS && !socket.destroyed; attempt++) {
    const uid = await ownerOf(ends);
    if (uid !== undefined) return uid;
  }
  return undefined;
}
