// Pods whose containers Podman or Docker runs. The engine's client relays their output and exit codes, and must
// outlive them. So signals go to the processes inside, which are known by their PID namespaces.
import { readlinkSync } from "node:fs";
import { readIfThere } from "../files.js";
import { runProgram } from "../process/programs.js";
import type { Census } from "./census.js";
import { type Audience, Members } from "./members.js";
import { type ProcessInfo, processTable, sendSignal } from "./processes.js";
import type { Terms } from "./protocol.js";

/** How long a client has to notice that its container has died. */
const CLIENT_PATIENCE_MS = 10_000;

/** "" for a process that is gone, or is closed to this account. */
function namespaceOf(pid: number | "self"): string {
  try {
    return readlinkSync(`/proc/${pid}/ns/pid`);
  } catch {
    return "";
  }
}

const OWN_NAMESPACE = namespaceOf("self");

function isContained(pid: number): boolean {
  return ![OWN_NAMESPACE, ""].includes(namespaceOf(pid));
}

function isInit({ pid }: ProcessInfo): boolean {
  return /^NSpid:.*\t1$/m.test(readIfThere(`/proc/${pid}/status`) ?? "");
}

/** The processes in containers that have `pair`, NAME=VALUE, in their environment. */
export function containedWith(pair: string): number[] {
  return processTable()
    .pids()
    .filter((pid) => isContained(pid) && readIfThere(`/proc/${pid}/environ`)?.split("\0").includes(pair));
}

export class ContainedMembers extends Members {
  #killedMs = -Infinity;

  constructor(
    census: Census,
    private readonly terms: Terms,
  ) {
    super(census, terms, isContained);
  }

  override signalAll(signal: NodeJS.Signals): void {
    const inside = this.#inside();
    for (const { pid } of inside) sendSignal(pid, signal);
    if (inside.length > 0) this.#killedMs = performance.now();
    else if (performance.now() > this.#killedMs + CLIENT_PATIENCE_MS) super.signalAll(signal);
  }

  protected override audience(): Audience {
    const inside = this.#inside();
    return { members: inside.filter((each) => !isInit(each)), keepers: inside.filter(isInit) };
  }

  override async close(): Promise<void> {
    // What an engine fails to remove now, the next agent does.
    for (const removal of this.terms.removals ?? []) await runProgram(removal).catch(() => {});
    await super.close();
  }

  #inside(): ProcessInfo[] {
    const table = processTable();
    const contained = table.pids().filter(isContained);
    const known = new Set(this.list().map(({ pid }) => pid));
    const ours = contained.filter((pid) => known.has(pid) || table.tag(pid) === this.terms.tag);
    const namespaces = new Set(ours.map(namespaceOf));
    namespaces.delete("");
    return contained
      .filter((pid) => namespaces.has(namespaceOf(pid)))
      .flatMap((pid) => table.info(pid) ?? []);
  }
}
