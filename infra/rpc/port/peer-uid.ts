// Linux lists every TCP socket with its owner, which tells a loopback port who is calling.
import { readFile } from "node:fs/promises";
import { isIPv4, type Socket } from "node:net";
import { endianness } from "node:os";

/** The kernel's list is not read in one piece, so a socket can be missed while others come and go. */
const ATTEMPTS = 3;
/** Established, or finished with sending. */
const CONNECTED = / (\w+:\w{4} \w+:\w{4}) 0[145] \S+ \S+ \S+ +(\d+) +\d+ (\d+) /g;
const LISTENING = /:(\w{4}) \w+:\w{4} 0A \S+ \S+ \S+ +(\d+) /g;
const LOOPBACK_V6 = Buffer.from("00000000000000000000000000000001", "hex");
const MAPPED_V4 = Buffer.from("00000000000000000000ffff", "hex");

/** By a socket's own end and its far end, as the kernel writes them. */
type Owners = ReadonlyMap<string, number>;

let latest: Promise<unknown> = Promise.resolve();
let next: Promise<Owners> | undefined;

async function readTables(): Promise<string> {
  const tables = ["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "latin1").catch(() => ""));
  return (await Promise.all(tables)).join("");
}

/** The accounts that listen on the port, at any address. */
export async function listenerUids(port: number): Promise<number[]> {
  const found = [...(await readTables()).matchAll(LISTENING)];
  return found.filter(([, hex = ""]) => Number.parseInt(hex, 16) === port).map(([, , uid]) => Number(uid));
}

/** A list that is read from now on. Connections that arrive together share one reading. */
function freshOwners(): Promise<Owners> {
  next ??= latest.then(async () => {
    next = undefined;
    const owners = new Map<string, number>();
    for (const [, ends = "", uid, inode] of (await readTables()).matchAll(CONNECTED)) {
      // A socket that its process has closed has no inode, and may be listed as root's.
      if (inode !== "0") owners.set(ends, Number(uid));
    }
    return owners;
  });
  latest = next;
  return next;
}

/** An IPv4 address is listed in IPv6's form if its socket has both stacks, as gRPC's do. */
function formsOf(address = "", port = 0): string[] {
  const v4 = isIPv4(address) ? Buffer.from(address.split(".").map(Number)) : undefined;
  const forms = v4 ? [v4, Buffer.concat([MAPPED_V4, v4])] : address === "::1" ? [LOOPBACK_V6] : [];
  return forms.map((bytes) => {
    const words = endianness() === "LE" ? Buffer.from(bytes).swap32() : bytes;
    return `${words.toString("hex")}:${port.toString(16).padStart(4, "0")}`.toUpperCase();
  });
}

/** The account at the other end of a loopback connection. Undefined if the system does not say. */
export async function peerUid(socket: Socket): Promise<number | undefined> {
  const ours = formsOf(socket.localAddress, socket.localPort);
  const keys = formsOf(socket.remoteAddress, socket.remotePort).map(
    (theirs, form) => `${theirs} ${ours[form]}`,
  );
  for (let attempt = 0; attempt < ATTEMPTS && !socket.destroyed; attempt++) {
    const owners = await freshOwners();
    const uid = keys.map((key) => owners.get(key)).find((found) => found !== undefined);
    if (uid !== undefined) return uid;
  }
  return undefined;
}
