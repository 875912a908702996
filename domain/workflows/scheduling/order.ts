// The one ordering: who gets room next.
import type { Resources } from "../../capacity/resources.js";
import { resort } from "../../sorted.js";
import type { Fleet } from "./fleet.js";
import { type Branch, OVERDUE_MS, type Party, type Tier } from "./line.js";
import { dominantShare, ownerTurn, queueTurn, standingOf, usageOf } from "./shares.js";
import type { Counted } from "./unit.js";

/** An owner with more ready jobs than this waits for their own, and is not overdue. */
const MAX_READY_WHEN_OVERDUE = 20;

/** As much of the board as the order depends on. */
interface Board {
  readonly fleet: Fleet;
  readonly total: Resources;
  read<Item extends Counted>(item: Item): Item;
}

const byTurn = (a: Party, b: Party): number => a.turn - b.turn || a.first.sequence - b.first.sequence;

function review(branch: Branch, board: Board, nowMs: number): void {
  const queue = board.read(branch.queue);
  const moved: Party[] = [];
  if (branch.atMs !== nowMs) branch.oldestMs = Infinity;
  branch.atMs = nowMs;
  branch.isStale = false;
  branch.isOpen = !queue.config.cordoned;
  for (const party of branch.parties) {
    if (party.standing && party.turnAtMs === nowMs) continue;
    party.standing ??= standingOf(board.read(party.account), board.total);
    party.turn = ownerTurn(party.standing, nowMs);
    party.turnAtMs = nowMs;
    branch.oldestMs = Math.min(branch.oldestMs, party.first.readyMs);
    moved.push(party);
  }
  resort(branch.parties, moved, byTurn);
  const { sequence, unit } = (branch.parties[0] as Party).first;
  const standing = standingOf(queue, board.total);
  branch.sequence = sequence;
  branch.isPreemptible = unit.rule.preemptible;
  branch.size = dominantShare(unit.total, board.total);
  branch.held = standing.held;
  branch.usage = usageOf(standing, nowMs);
}

function oldestOverdue(board: Board, branches: readonly Branch[], nowMs: number): Party | undefined {
  let oldest: Party | undefined;
  let sinceMs = nowMs - OVERDUE_MS + 1;
  for (const { isOpen, oldestMs, parties } of branches) {
    if (!isOpen || oldestMs >= sinceMs) continue;
    for (const party of parties) {
      if (board.read(party.account).ready > MAX_READY_WHEN_OVERDUE) continue;
      const { readyMs, unit } = party.first;
      if (readyMs < sinceMs && board.fleet.couldFit(unit, nowMs)) [oldest, sinceMs] = [party, readyMs];
    }
  }
  return oldest;
}

function sortBranches(board: Board, tier: Tier, nowMs: number): void {
  // The smallest of the next jobs, so that a large one is not put back for its size.
  let grain = 1;
  // Preemption looks only at what is held, and would at once take back what past usage had granted.
  let countsUsage = true;
  const reviewed: Branch[] = [];
  for (const branch of tier.branches) {
    if (branch.isStale || branch.atMs !== nowMs) {
      review(branch, board, nowMs);
      reviewed.push(branch);
    }
    if (!branch.isOpen) continue;
    grain = Math.min(grain, branch.size);
    countsUsage &&= !branch.isPreemptible;
  }
  const moved = grain === tier.grain && countsUsage === tier.countsUsage ? reviewed : [...tier.branches];
  tier.grain = grain;
  tier.countsUsage = countsUsage;
  for (const branch of moved)
    branch.turn = queueTurn(board.read(branch.queue), branch.held, grain, countsUsage ? branch.usage : 0);
  resort(tier.branches, moved, (a, b) => a.turn - b.turn || a.sequence - b.sequence);
}

/**
 * Those for which room is kept, then the oldest overdue job, then by queue and by owner.
 * Most passes end at the first, so the owners are not listed until they are asked for.
 */
export function* inOrder(board: Board, tier: Tier, nowMs: number): Generator<Party> {
  for (const party of tier.kept) if (!board.read(party.queue).config.cordoned) yield party;
  sortBranches(board, tier, nowMs);
  const overdue = oldestOverdue(board, tier.branches, nowMs);
  if (overdue) yield overdue;
  for (const { isOpen, parties } of tier.branches)
    if (isOpen) for (const party of parties) if (party !== overdue) yield party;
}
