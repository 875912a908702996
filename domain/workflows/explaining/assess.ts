import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import {
  type Explanation,
  ExplanationSchema,
  HoldKind,
  type NodeRejection,
} from "../../../gen/muster/v1/explanation_pb.js";
import { formatAmount, MEMORY } from "../../capacity/resources.js";
import { limitText } from "../../jobs/limits.js";
import { quoted } from "../../refusal.js";
import { percentText, plural } from "../../text.js";
import type { Board } from "../scheduling/board.js";
import type { Bar } from "../scheduling/judge.js";
import type { Contender } from "../scheduling/line.js";
import type { Pass } from "../scheduling/pass.js";
import { place } from "../scheduling/placer.js";
import { fairShares, standingOf, usageOf } from "../scheduling/shares.js";
import type { Unit } from "../scheduling/unit.js";
import { outageNote, rejectionsOf } from "./rejections.js";

export interface Hold {
  readonly kind: HoldKind;
  readonly message: string;
}

const MAX_NAMED = 3;

const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);

/** Whoever named no memory would not know where the amount comes from. */
function shareNote(resource: string, { kinds }: Unit): string {
  return resource === MEMORY && kinds.some(({ sharesMemory, exclusive }) => sharesMemory && !exclusive)
    ? " (its default share of a node's memory, which --memory changes)"
    : "";
}

function barHold(bar: Bar, unit: Unit): Hold {
  const { queue, array } = unit;
  const { name } = queue.config;
  if (bar.kind === "limit") {
    const { limit, held, asked } = bar.excess;
    const amount = (millis: bigint): string => formatAmount(limit.resource, millis);
    const holder = limit.scope === "owner" ? "its owner" : "it";
    const message = `${limitText(name, bar.excess)}; ${holder} holds ${amount(held)}, and the job asks for ${amount(asked)}${shareNote(limit.resource, unit)}`;
    return { kind: HoldKind.QUEUE_LIMIT, message };
  }
  return bar.kind === "cordon"
    ? { kind: HoldKind.CORDON, message: `queue ${quoted(name)} is cordoned` }
    : {
        kind: HoldKind.ARRAY_LIMIT,
        message: `its array runs at most ${plural(array?.maxRunning ?? 0, "job")} at once`,
      };
}

function noNodeMessage({ state, fleet }: Board, unit: Unit, rejections: readonly NodeRejection[]): string {
  const cluster = unit.demands[0]?.cluster ?? "";
  if (state.federation.clusters.get(cluster)?.site)
    return `cluster ${quoted(cluster)} is a site, which takes only jobs that are submitted through Rainbow's API`;
  if (fleet.berths.length === 0) return "there are no nodes; start an agent";
  const lasting = rejections.filter(({ filter }) => filter !== "room");
  const suitable = fleet.berths.length - sum(lasting.map((each) => each.nodes));
  if (suitable === 0)
    return `no node can take it (${lasting.map((each) => `${plural(each.nodes, "node")} ${each.message}`).join("; ")})`;
  const rules = [
    unit.spread && "one on each node",
    unit.uniformityLabel && `with one value of ${unit.uniformityLabel}`,
  ];
  const how = ["in one cluster", ...rules.filter(Boolean)].join(", ");
  const asked = [...unit.total].map(([name, millis]) => `${formatAmount(name, millis)} ${name}`).join(", ");
  const out = outageNote(
    fleet.candidates(unit).map(({ node }) => node),
    (resource) => unit.total.has(resource),
  );
  return (
    `its ${unit.demands.length} pods would not fit together (${how}) even on ${plural(suitable, "empty node")}${out}` +
    (asked && `; in all they ask for ${asked}`)
  );
}

/** The queues, and the owners in its own, whose jobs of the same class priority come before the contender's. */
function shareHolds(pass: Pass, { unit, job }: Contender, explanation: Explanation): Hold[] {
  const { board, nowMs } = pass;
  const tier = board.line.tiers.find(({ rank }) => rank === unit.rule.priority);
  const order = tier && !job.kept ? pass.order(tier).filter(({ first }) => !first.job.kept) : [];
  const place = order.findIndex(({ account }) => account === unit.account);
  const ahead = order
    .slice(0, Math.max(place, 0))
    .filter(({ first }) => board.fleet.couldFit(first.unit, nowMs) && !pass.bar(first));
  const queues = [...new Set(ahead.map(({ queue }) => queue))].filter((queue) => queue !== unit.queue);
  const owners = ahead.filter(({ queue }) => queue === unit.queue).length;
  const names = queues.slice(0, MAX_NAMED).map(({ config }) => quoted(config.name));
  const { share, usage, fairShare, ownerShare, ownerUsage } = explanation;
  const messages = [
    queues.length > 0 &&
      `${plural(queues.length, "waiting queue")} (${names.join(", ")}) will get room first; its own holds ` +
        `${percentText(share)} and has lately used ${percentText(usage)}, against a fair share of ${percentText(fairShare)}`,
    owners > 0 &&
      `${plural(owners, "other owner")} in its queue will get room first; its own holds ${percentText(ownerShare)} ` +
        `and has lately used ${percentText(ownerUsage)}`,
  ];
  return messages.flatMap((message) => (message ? { kind: HoldKind.FAIR_SHARE, message } : []));
}

function roomHold(
  { board, keeps, nowMs }: Pass,
  contender: Contender,
  rejections: readonly NodeRejection[],
): Hold {
  const { unit } = contender;
  const noRoom = (message: string): Hold => ({ kind: HoldKind.NO_ROOM, message });
  const claimed = [...(keeps.claims.get(contender)?.needs.keys() ?? [])];
  if (claimed.length > 0) {
    const leaving = sum(claimed.map(({ tenants }) => tenants.filter((tenant) => tenant.leaving).length));
    return noRoom(
      `room is kept for it on ${plural(claimed.length, "node")}, where it waits for ${plural(leaving, "stopped pod")} to exit`,
    );
  }
  if (place(unit, board.fleet.candidates(unit), ({ free }) => free, nowMs)) {
    const unless =
      unit.limitMs === Infinity
        ? "; with a short enough time limit it could go first"
        : ", and its time limit is too long to go first";
    return {
      kind: HoldKind.ROOM_CLAIMED,
      message: `the room that is free is kept for a job that is ahead of it${keeps.all.length > 0 ? unless : ""}`,
    };
  }
  const keep = keeps.all.findLast((each) => each.contender === contender);
  const kept = keep ? `; room is kept for it on ${plural(keep.spare.size, "node")}` : "";
  if (unit.demands.length > 1)
    return noRoom(`there is no room for all its ${unit.demands.length} pods at once${kept}`);
  const full = rejections.find(({ filter }) => filter === "room");
  const lack = full
    ? `: it asks for ${full.asked} ${full.resource}${shareNote(full.resource, unit)}, and the most that is free is ${full.largest}`
    : "";
  return noRoom(`no node has room for it now${lack}${kept}`);
}

/** The shares and usage of the unit's queue and owner. */
export function standingsOf(board: Board, { queue, account }: Unit, nowMs: number): Explanation {
  const [ofQueue, ofOwner] = [
    standingOf(board.read(queue), board.total),
    standingOf(board.read(account), board.total),
  ];
  const others = [...board.queues].filter((each) => each !== queue && each.sets.size > 0);
  return create(ExplanationSchema, {
    share: ofQueue.held,
    usage: usageOf(ofQueue, nowMs),
    fairShare: fairShares([queue, ...others].map((each) => board.read(each).config)).get(queue.config.name),
    ownerShare: ofOwner.held,
    ownerUsage: usageOf(ofOwner, nowMs),
    nodeCount: board.fleet.berths.length,
  });
}

/** Puts the judge's verdict into words. `own` are the holds that keep the job out of the line, such as dependencies. */
export function assess(pass: Pass, contender: Contender, own: readonly Hold[]): Explanation {
  const { board, nowMs } = pass;
  const { unit } = contender;
  const explanation = standingsOf(board, unit, nowMs);
  // A gang may have thousands of unlike pods.
  const [rejections = []] = unit.kinds
    .slice(0, 16)
    .map((demand) => rejectionsOf(board.fleet.berths, demand, unit.uniformityLabel, nowMs))
    .sort((a, b) => sum(b.map((each) => each.nodes)) - sum(a.map((each) => each.nodes)));
  explanation.rejections = rejections;

  const holds = [...own];
  const verdict = pass.verdict(contender);
  const fits = board.fleet.couldFit(unit, nowMs);
  if (!fits) holds.unshift({ kind: HoldKind.NO_NODE, message: noNodeMessage(board, unit, rejections) });
  if (verdict.kind === "no-room" && fits)
    holds.push(roomHold(pass, contender, rejections), ...shareHolds(pass, contender, explanation));
  // With no nodes, every fraction of them is nothing.
  if (
    verdict.kind === "cordon" ||
    verdict.kind === "array" ||
    (verdict.kind === "limit" && explanation.nodeCount > 0)
  )
    holds.push(barHold(verdict, unit));
  if (fits && verdict.kind === "limit" && verdict.excess.asked > verdict.excess.allowed)
    holds.push({
      kind: HoldKind.NO_NODE,
      message: `it would not start even on empty nodes, since ${limitText(unit.queue.config.name, verdict.excess)}`,
    });
  explanation.holds = create(ExplanationSchema, { holds }).holds;
  return explanation;
}

/** Adds the start that is kept for the job, or else the one that is forecast. */
export function withStart(
  explanation: Explanation,
  { board, keeps }: Pass,
  jobId: string,
  starts: ReadonlyMap<string, number>,
): Explanation {
  const keep = keeps.all.findLast(({ contender, basis }) => contender.job.id === jobId && basis !== "blind");
  // A keep counts on the room of stopped pods at once, and only the forecast waits for their grace periods.
  const awaitsGrace =
    keep &&
    [...keep.spare.keys()].some((node) =>
      board.fleet.at(node)?.tenants.some(({ leaving, untilMs }) => leaving && untilMs > keep.startMs),
    );
  const startMs = awaitsGrace
    ? Math.max(keep.startMs, starts.get(jobId) ?? 0)
    : (keep?.startMs ?? starts.get(jobId));
  if (startMs === undefined) return explanation;
  return {
    ...explanation,
    startTime: timestampFromMs(Math.ceil(startMs)),
    startIsKept: keep?.basis === "limits",
  };
}
