// What waits, by class priority, queue and owner. `order.ts` sorts it.
import type { Account } from "../../jobs/accounts.js";
import { compareInClass } from "../../jobs/ready-heaps.js";
import type { Job, QueueState } from "../../jobs/state.js";
import { bisect } from "../../sorted.js";
import type { Standing } from "./shares.js";
import type { Unit } from "./unit.js";
import { least, UNBOUNDED, type Vector, vectorOf } from "./vector.js";

/** A job that has waited this long goes first, the oldest before the others. */
export const OVERDUE_MS = 36 * 3_600_000;

export type Waiting = Pick<Job, "id" | "priority" | "sequence" | "readyMs" | "failedOn" | "kept">;

/** The first of some ready jobs that are alike: if it cannot start, none can. */
export class Contender implements Vector {
  readonly cpu: number;
  readonly memory: number;
  readonly gpus: number;
  readonly limitMs: number;
  readonly label: string;
  readonly total: Vector;
  /** As they were when it joined the line, which is sorted by them. */
  readonly priority: number;
  readonly sequence: number;
  readonly readyMs: number;
  /** `Board.clock` when it last found no room; -1 if it must be judged whatever has opened. */
  judgedAt = -1;
  /** The roster in which no nodes would do for it. */
  unfitIn: unknown;

  constructor(
    readonly unit: Unit,
    readonly job: Waiting,
    /** On paper, the jobs behind `job`, the next one last. */
    readonly rest: Waiting[] = [],
  ) {
    ({ cpu: this.cpu, memory: this.memory, gpus: this.gpus } = unit.smallest);
    ({ limitMs: this.limitMs, label: this.label } = unit);
    ({ priority: this.priority, sequence: this.sequence, readyMs: this.readyMs } = job);
    this.total = unit.demands.length === 1 ? unit.smallest : vectorOf(unit.total);
  }
}

/** The contenders of one owner, queue and class priority, in order; or one for which room is kept. */
export class Party {
  readonly contenders: Contender[] = [];
  /** None of them asks for less. */
  floor: Vector = UNBOUNDED;
  /** Some of them must be judged whatever has opened. */
  due = true;
  turn = 0;
  /** When it was last given its place among its queue's owners; -1 once its jobs have changed. */
  turnAtMs = -1;
  standing: Standing | undefined;

  constructor(
    readonly queue: QueueState,
    readonly account: Account,
  ) {}

  get first(): Contender {
    return this.contenders[0] as Contender;
  }
}

/** The parties of one queue, and where the queue stood at `atMs`. */
export class Branch {
  /** Sorted at `atMs`: the owner that is furthest below an equal share first. */
  readonly parties: Party[] = [];
  readonly byAccount = new Map<Account, Party>();
  atMs = -1;
  /** One of its owners has changed since. */
  isStale = true;
  isOpen = true;
  /** Of its next job. */
  sequence = 0;
  isPreemptible = false;
  /** The shares of its next job, of what it holds, and of what it has used. */
  size = 0;
  held = 0;
  usage = 0;
  /** None of its parties' first jobs has been ready for longer. */
  oldestMs = 0;
  turn = 0;

  constructor(readonly queue: QueueState) {}
}

/** All that waits in the classes of one priority. */
export interface Tier {
  readonly rank: number;
  /** By when their room was first kept. */
  readonly kept: Party[];
  readonly queues: Map<QueueState, Branch>;
  /** The values of `queues` in their last order, with what their turns then rested on. */
  readonly branches: Branch[];
  grain: number;
  countsUsage: boolean;
}

const keptSince = ({ first }: Party): number => first.job.kept?.serial ?? 0;

export class Line {
  /** The highest first. */
  readonly tiers: Tier[] = [];
  readonly #parties = new Map<Contender, Party>();

  get size(): number {
    return this.#parties.size;
  }

  #tier(rank: number): Tier {
    const known = this.tiers.find((tier) => tier.rank === rank);
    if (known) return known;
    const tier: Tier = { rank, kept: [], queues: new Map(), branches: [], grain: 1, countsUsage: true };
    this.tiers.push(tier);
    this.tiers.sort((a, b) => b.rank - a.rank);
    return tier;
  }

  add(contender: Contender): void {
    const { queue, account, rule } = contender.unit;
    const tier = this.#tier(rule.priority);
    const branch = tier.queues.get(queue) ?? new Branch(queue);
    const party = (!contender.job.kept && branch.byAccount.get(account)) || new Party(queue, account);
    party.contenders.splice(bisect(party.contenders, contender, compareInClass), 0, contender);
    party.floor = least(party.floor, contender.unit.smallest);
    party.due = true;
    party.turnAtMs = -1;
    branch.isStale = true;
    this.#parties.set(contender, party);
    if (party.contenders.length > 1) return;
    if (contender.job.kept) {
      tier.kept.splice(
        bisect(tier.kept, party, (a, b) => keptSince(a) - keptSince(b)),
        0,
        party,
      );
    } else {
      if (branch.parties.push(party) === 1) tier.branches.push(branch);
      branch.byAccount.set(account, party);
      tier.queues.set(queue, branch);
    }
  }

  remove(contender: Contender): void {
    const party = this.#parties.get(contender);
    if (!party) return;
    this.#parties.delete(contender);
    party.contenders.splice(bisect(party.contenders, contender, compareInClass), 1);
    party.turnAtMs = -1;
    const { kept, queues, branches } = this.#tier(contender.unit.rule.priority);
    const branch = queues.get(party.queue);
    if (branch) branch.isStale = true;
    if (party.contenders.length > 0) return;
    if (branch?.byAccount.get(party.account) === party) {
      branch.byAccount.delete(party.account);
      branch.parties.splice(branch.parties.indexOf(party), 1);
      if (branch.parties.length > 0) return;
      queues.delete(party.queue);
      branches.splice(branches.indexOf(branch), 1);
    } else kept.splice(kept.indexOf(party), 1);
  }

  /** Has the contender judged again, whatever opens. */
  wake(contender: Contender): void {
    const party = this.#parties.get(contender);
    if (party) party.due = true;
    contender.judgedAt = -1;
  }

  /** Tells the line that an account's ledger has changed, or without one, that they all may have. */
  restand(home?: Pick<Unit, "queue" | "account">): void {
    for (const { queues } of this.tiers) {
      for (const branch of home ? [queues.get(home.queue)] : queues.values()) {
        if (!branch) continue;
        branch.isStale = true;
        for (const party of home ? [branch.byAccount.get(home.account)] : branch.parties)
          if (party) party.standing = undefined;
      }
    }
  }
}
