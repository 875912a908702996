import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { constants } from "node:os";
import { readIfThere } from "../files.js";
import { BOOT_ID } from "../uptime.js";

/** Every process of a pod inherits this, so one that leaves the session is still found. */
export const TAG_VARIABLE = "MUSTER_POD_TAG";
const TAG = new RegExp(`(?:^|\\0)${TAG_VARIABLE}=([^\\0]+)`);

export interface ProcessInfo {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly session: number;
  /** With the pid, names one process for ever, across reboots too. */
  readonly birth: string;
  /** With that of the children that it has waited for. Unknown without /proc. */
  readonly cpuMs?: number;
}

/** The machine's processes at one moment. One that has exited is absent, even if it is not yet reaped. */
export interface ProcessTable {
  pids(): number[];
  info(pid: number): ProcessInfo | undefined;
  tag(pid: number): string | undefined;
  handles(pid: number, signal: NodeJS.Signals): boolean;
  residentBytes(pid: number): number;
  /** Counts a page that N processes share as 1/N. Exact but slow. */
  proportionalBytes(pid: number): number;
}

/** USER_HZ is 100 wherever Node runs. */
const CLOCK_TICK_MS = 10;

function bytesIn(path: string, ...fields: string[]): number | undefined {
  const found = [
    ...(readIfThere(path) ?? "").matchAll(new RegExp(`^(?:${fields.join("|")}):\\s+(\\d+)`, "gm")),
  ];
  return found.length === 0 ? undefined : found.reduce((sum, [, kib]) => sum + 1024 * Number(kib), 0);
}

// Pages of mapped files are left out: the kernel takes them back when it needs to.
const procTable: ProcessTable = {
  pids: () => readdirSync("/proc").map(Number).filter(Number.isInteger),
  info(pid) {
    const stat = readIfThere(`/proc/${pid}/stat`);
    if (!stat) return undefined;
    // The name comes first, in brackets, and may hold anything.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20);
    const [state, parent, group, session] = fields;
    if (state === "X" || (state === "Z" && Number(fields[17]) <= 1)) return undefined;
    const ticks = Number(fields[11]) + Number(fields[12]) + Number(fields[13]) + Number(fields[14]);
    return {
      pid,
      parent: Number(parent),
      group: Number(group),
      session: Number(session),
      birth: `${BOOT_ID}/${fields[19]}`,
      cpuMs: ticks * CLOCK_TICK_MS,
    };
  },
  tag: (pid) => TAG.exec(readIfThere(`/proc/${pid}/environ`) ?? "")?.[1],
  handles(pid, signal) {
    const [, mask = "0"] = /^SigCgt:\s+(\w+)/m.exec(readIfThere(`/proc/${pid}/status`) ?? "") ?? [];
    return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
  },
  residentBytes: (pid) => bytesIn(`/proc/${pid}/status`, "RssAnon", "RssShmem") ?? 0,
  proportionalBytes: (pid) =>
    bytesIn(`/proc/${pid}/smaps_rollup`, "Pss_Anon", "Pss_Shmem") ?? procTable.residentBytes(pid),
};

/** For systems with no /proc, such as macOS. */
export function psTable(): ProcessTable {
  const listing = execFileSync("ps", ["-A", "-o", "pid=,ppid=,pgid=,rss=,stat=,lstart="], {
    encoding: "utf8",
    env: { PATH: "/bin:/usr/bin", LC_ALL: "C", TZ: "UTC" },
  });
  const rows = new Map<number, ProcessInfo & { bytes: number }>();
  for (const line of listing.trim().split("\n")) {
    const [pid, parent, group, kib, state = "", ...birth] = line.trim().split(/\s+/);
    if (state.startsWith("Z")) continue;
    // macOS's ps shows no session, so the group stands in.
    const ids = { pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(group) };
    rows.set(ids.pid, { ...ids, birth: birth.join(" "), bytes: 1024 * Number(kib) });
  }
  const bytes = (pid: number): number => rows.get(pid)?.bytes ?? 0;
  return {
    pids: () => [...rows.keys()],
    info: (pid) => rows.get(pid),
    tag: () => undefined,
    handles: () => false,
    residentBytes: bytes,
    proportionalBytes: bytes,
  };
}

export function processTable(): ProcessTable {
  return BOOT_ID ? procTable : psTable();
}

/** A negative pid is a process group. One that is already gone is no error. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {}
}
