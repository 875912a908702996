import { setTimeout as sleep } from "node:timers/promises";
import { readIfThere } from "../files.js";
import type { Census } from "./census.js";
import { CgroupMeter, type Meter, Watchdog } from "./meters.js";
import { type ProcessInfo, sendSignal } from "./processes.js";
import type { Leader, Signal, Terms } from "./protocol.js";

const LOOK_EVERY_MS = 100;
const APPTAINER_HELPER = /^(Apptainer runtime parent|([^\0]*\/)?(squashfuse(_ll)?|fuse-overlayfs|fuse2fs)\0)/;

/** These serve a container's files, or pass signals on to it. */
function isApptainerHelper({ pid }: ProcessInfo): boolean {
  return APPTAINER_HELPER.test(readIfThere(`/proc/${pid}/cmdline`) ?? "");
}

export interface Audience {
  /** Those that a job's signal may go to. */
  readonly members: ProcessInfo[];
  /** For each container in an image, the runtime's process whose child is the container's first. */
  readonly keepers: ProcessInfo[];
}

/** One pod's processes, as of the census's last refresh. */
export class Members {
  readonly meter: Meter;
  /** The leaders of its sessions got the signals too, and are not used again. */
  wereSignalled = false;
  readonly #tag: string;
  readonly #leaders: Leader[] = [];
  /** What its leaders had counted before they were its own. */
  #earlierCpuMs = 0;
  #cpuMs: number | undefined;

  constructor(
    private readonly census: Census,
    { tag, cgroup, memoryBytes }: Terms,
    /** Whether a process's memory is the job's. */
    counts: (pid: number) => boolean = () => true,
  ) {
    this.#tag = tag;
    this.meter = cgroup
      ? new CgroupMeter(cgroup, memoryBytes)
      : new Watchdog(census, tag, memoryBytes, counts);
  }

  enrol(leader: Leader): void {
    this.#leaders.push(leader);
    this.#earlierCpuMs += this.census.table.info(leader.pid)?.cpuMs ?? 0;
    this.census.enrol(leader.pid, this.#tag);
  }

  lives({ pid, birth }: Leader): boolean {
    return this.census.table.info(pid)?.birth === birth;
  }

  list(): ProcessInfo[] {
    const found = this.census.members(this.#tag);
    const more = this.meter.pids().filter((pid) => !found.some((member) => member.pid === pid));
    return [...found, ...more.flatMap((pid) => this.census.table.info(pid) ?? [])];
  }

  /** The time of a process that has exited is in its parent's, and in the end in a leader's. */
  cpuMs(): number | undefined {
    const leaders = this.#leaders.flatMap(({ pid }) => this.census.table.info(pid) ?? []);
    const times = [...leaders, ...this.list()].flatMap(({ cpuMs }) => cpuMs ?? []);
    if (times.length > 0)
      this.#cpuMs = Math.max(this.#cpuMs ?? 0, times.reduce((sum, ms) => sum + ms) - this.#earlierCpuMs);
    return this.#cpuMs;
  }

  /** Each process gets the signal once. A signal to a whole group cannot be outrun by forking. */
  signalAll(signal: NodeJS.Signals): void {
    this.wereSignalled = true;
    const members = this.list();
    const sessions = new Set(
      [...this.#leaders.filter((each) => this.lives(each)), ...members].map(({ pid }) => pid),
    );
    // In a session that is not the pod's, a group may have strangers in it.
    const targets = members.map(({ pid, group, session }) => (sessions.has(session) ? -group : pid));
    const ownGroups = this.#leaders.filter(({ pid }) => sessions.has(pid)).map(({ pid }) => -pid);
    for (const target of new Set([...ownGroups, ...targets])) sendSignal(target, signal);
  }

  /**
   * A process that is suspended handles SIGTERM only once it runs again. A container is torn down when its first
   * process exits, and a shell that dies at once would take its trainer's checkpoint along. So the containers'
   * keepers are suspended until all the others have exited.
   */
  terminate(): void {
    const { members, keepers } = this.audience();
    const isContained = keepers.length > 0 && members.length > 0;
    if (isContained) for (const { pid } of keepers) sendSignal(pid, "SIGSTOP");
    for (const signal of ["SIGTERM", "SIGCONT"] as const) {
      if (isContained) for (const { pid } of members) sendSignal(pid, signal);
      else this.signalAll(signal);
    }
    if (isContained) void this.#resumeKeepers();
  }

  async #resumeKeepers(): Promise<void> {
    while (this.audience().members.length > 0) await sleep(LOOK_EVERY_MS);
    for (const { pid } of this.audience().keepers) sendSignal(pid, "SIGCONT");
  }

  /** A shell around a trainer would die of a signal that only the trainer handles. */
  deliver({ name, mainOnly, stepsOnly }: Signal): void {
    const { members: all, keepers } = this.audience();
    const parents = [...this.#leaders, ...keepers].map(({ pid }) => pid);
    const members = stepsOnly ? this.#ofSteps(all) : all;
    const chosen = members.filter(({ pid, parent }) =>
      mainOnly ? parents.includes(parent) : this.census.table.handles(pid, name),
    );
    for (const { pid } of chosen.length > 0 || mainOnly ? chosen : members) sendSignal(pid, name);
  }

  protected audience(): Audience {
    const all = this.list();
    const helpers = all.filter(isApptainerHelper);
    return {
      members: all.filter((member) => !helpers.includes(member)),
      keepers: helpers.filter(({ parent }) => this.#leaders.some(({ pid }) => pid === parent)),
    };
  }

  /** With their descendants in other sessions, such as torchrun's workers. */
  #ofSteps(members: readonly ProcessInfo[]): ProcessInfo[] {
    const byPid = new Map(members.map((member) => [member.pid, member]));
    const isOfStep = (member: ProcessInfo | undefined): boolean =>
      !!member &&
      (this.census.isEnrolled(member.session)
        ? !this.#leaders.some(({ pid }) => pid === member.session)
        : isOfStep(byPid.get(member.parent)));
    return members.filter(isOfStep);
  }

  async close(): Promise<void> {
    for (const { pid } of this.#leaders.splice(0)) this.census.dismiss(pid, this.#tag);
    this.meter.close();
  }
}
