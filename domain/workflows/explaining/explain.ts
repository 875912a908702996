import { create } from "@bufbuild/protobuf";
import {
  type Explanation,
  ExplanationSchema,
  HoldKind,
  HoldSchema,
} from "../../../gen/muster/v1/explanation_pb.js";
import { dependencyHold } from "../../jobs/dependencies.js";
import { holdsOf } from "../../jobs/holding.js";
import { compareInClass, heapOf } from "../../jobs/ready-heaps.js";
import { gangOf, type Job, type Jobs, membersOf } from "../../jobs/state.js";
import { quoted } from "../../refusal.js";
import { reservationHold } from "../reserving/explain.js";
import { boardOf, type LiveBoard } from "../scheduling/board.js";
import { forecast } from "../scheduling/forecast.js";
import { Contender } from "../scheduling/line.js";
import { Paper } from "../scheduling/paper.js";
import { type Pass, surveyOf } from "../scheduling/pass.js";
import { type Unit, unitOf } from "../scheduling/unit.js";
import type { State } from "../state.js";
import { assess, type Hold, withStart } from "./assess.js";

export function incompleteGang(id: string, present: number, size: number): Hold {
  return {
    kind: HoldKind.INCOMPLETE_GANG,
    message: `only ${present} of the ${size} jobs of gang ${quoted(id)} have been submitted`,
  };
}

function ownHolds(job: Job): Hold[] {
  const gang = gangOf(job);
  const held = membersOf(job).find(({ heldBy, beginMs }) => heldBy !== undefined || beginMs);
  const holds: Hold[] = held ? holdsOf(held, held.shape.owner) : [];
  if (job.isAside)
    holds.push({
      kind: HoldKind.SET_ASIDE,
      message: '"muster dev --exit" runs only the files that it was given',
    });
  if (job.isDeferred)
    holds.push({
      kind: HoldKind.DEFERRED,
      message: "it has just failed on the GPU that was free, and keeps its retries for another",
    });
  const dependent = membersOf(job).find(({ waitingFor }) => waitingFor > 0);
  const message = dependent && dependencyHold(dependent);
  if (message) holds.push({ kind: HoldKind.DEPENDENCY, message });
  if (gang && gang.members.length < gang.size)
    holds.push(incompleteGang(gang.id, gang.members.length, gang.size));
  return holds;
}

/** How far down its owner's jobs a job's place is counted. */
const MAX_PLACE = 10_000;

/** What is asked of one moment of the board. Many jobs are explained in a row, so it is kept until the next. */
interface Outlook {
  readonly moment: string;
  readonly pass: Pass;
  readonly assessed: Map<Contender, Explanation>;
  starts?: Map<string, number>;
}

const outlooks = new WeakMap<LiveBoard, Outlook>();

function outlookOf(board: LiveBoard, nowMs: number): Outlook {
  const moment = `${board.changedAt} ${Math.floor(nowMs / 1000)}`;
  const known = outlooks.get(board);
  if (known?.moment === moment) return known;
  const outlook = { moment, pass: surveyOf(board, nowMs), assessed: new Map() };
  outlooks.set(board, outlook);
  return outlook;
}

/** From 1, among the owner's ready jobs in the queue; 0 if it is too far back to count. */
function placeOf({ line }: LiveBoard, jobs: Jobs, job: Job, { rule, queue, account }: Unit): number {
  let place = 0;
  for (const { rank, kept, queues } of line.tiers.filter((tier) => tier.rank >= rule.priority)) {
    const parties = [
      ...kept.filter((party) => party.account === account),
      queues.get(queue)?.byAccount.get(account),
    ];
    for (const contender of parties.flatMap((party) => party?.contenders ?? [])) {
      const heap = heapOf(jobs.byId.get(contender.job.id) as Job)?.jobs ?? [];
      const serialOf = (each: Job): number => each.kept?.serial ?? Number.MAX_SAFE_INTEGER;
      const isAhead = (other: Job): boolean =>
        rank > rule.priority || (serialOf(other) - serialOf(job) || compareInClass(other, job)) <= 0;
      // Nothing below a job that is behind is ahead.
      for (const indexes = [0]; indexes.length > 0; ) {
        const index = indexes.pop() as number;
        const other = heap[index];
        if (!other || !isAhead(other)) continue;
        if (++place > MAX_PLACE) return 0;
        indexes.push(2 * index + 1, 2 * index + 2);
      }
    }
  }
  return place;
}

/** As `explainWait`, without the job's place, which takes longer to count. */
export function waitOf(state: State, jobId: string, nowMs: number): Explanation | undefined {
  const job = state.jobs.byId.get(jobId);
  if (!job || job.run) return undefined;
  if (job.shape.pulled) {
    const message = "its cluster has its own scheduler, and has not yet accepted it";
    return create(ExplanationSchema, {
      summary: `It waits: ${message}.`,
      holds: [{ kind: HoldKind.PULL, message }],
    });
  }
  const [first = job] = membersOf(job);
  const board = boardOf(state);
  const outlook = outlookOf(board, nowMs);
  const { pass, assessed } = outlook;
  const head = first.heapIndex < 0 ? undefined : board.contenderOf(heapOf(first));
  let explanation: Explanation;
  if (head?.job === first) explanation = assess(pass, head, []);
  else if (head) {
    // The jobs behind the first of a heap all wait alike, and no room is kept for them.
    explanation = assessed.get(head) ?? assess(pass, new Contender(head.unit, first), []);
    assessed.set(head, explanation);
  } else explanation = assess(pass, new Contender(unitOf(state.jobs, job), first), ownHolds(job));
  explanation = { ...explanation, details: [] };

  const unready = reservationHold(state, job);
  // No node takes it meanwhile, which would say nothing more.
  if (unready) explanation.holds = [create(HoldSchema, unready)];
  const [hold] = explanation.holds;
  explanation.summary = hold ? `It waits: ${hold.message}.` : "It is about to be placed.";
  if (!head || !hold || hold.kind === HoldKind.NO_NODE) return explanation;
  outlook.starts ??= forecast(new Paper(board, pass.nowMs), pass.nowMs);
  return withStart(explanation, pass, first.id, outlook.starts);
}

/** Undefined unless the job is in its queue. */
export function explainWait(state: State, jobId: string, nowMs: number): Explanation | undefined {
  const explanation = waitOf(state, jobId, nowMs);
  const job = state.jobs.byId.get(jobId);
  if (!explanation || !job || job.shape.pulled) return explanation;
  const [first = job] = membersOf(job);
  const board = boardOf(state);
  const head = first.heapIndex < 0 ? undefined : board.contenderOf(heapOf(first));
  explanation.readyJobs = first.account.ready;
  explanation.placeInQueue = head ? placeOf(board, state.jobs, first, head.unit) : 0;
  return explanation;
}
