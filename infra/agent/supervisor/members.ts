import type { Census } from "./census.js";
import { CgroupMeter, type Meter, Watchdog } from "./meters.js";
import { type ProcessInfo, sendSignal } from "./processes.js";
import type { Leader, Signal, Terms } from "./protocol.js";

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

  /** A process that is suspended handles SIGTERM only once it runs again. */
  terminate(): void {
    this.signalAll("SIGTERM");
    this.signalAll("SIGCONT");
  }

  /** A shell around a trainer would die of a signal that only the trainer handles. */
  deliver({ name, mainOnly, stepsOnly }: Signal): void {
    const { members: all, parents } = this.audience();
    const members = stepsOnly ? this.#ofSteps(all) : all;
    const chosen = members.filter(({ pid, parent }) =>
      mainOnly ? parents.includes(parent) : this.census.table.handles(pid, name),
    );
    for (const { pid } of chosen.length > 0 || mainOnly ? chosen : members) sendSignal(pid, name);
  }

  /** Those that a job's signal may go to, and the parents of its containers' first processes. */
  protected audience(): { members: ProcessInfo[]; parents: number[] } {
    return { members: this.list(), parents: this.#leaders.map(({ pid }) => pid) };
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
