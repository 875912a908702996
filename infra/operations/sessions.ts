// The server keeps nothing of a session. Each call goes to the pod's agent, by what the session's name says.
import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Caller, SYSTEM } from "../../domain/access/caller.js";
import { record } from "../../domain/decision.js";
import { jobEvent } from "../../domain/jobs/events.js";
import {
  audited,
  checkOpening,
  checkWrite,
  DEFAULT_SESSION_LINGER_SECONDS,
  requireEntry,
} from "../../domain/jobs/sessions.js";
import { checkStep } from "../../domain/jobs/slurm.js";
import { invalid, Refusal } from "../../domain/refusal.js";
import type { SessionAnswer, SessionRequestSchema } from "../../gen/muster/v1/agent_service_pb.js";
import type { RunPod } from "../../gen/muster/v1/job_service_pb.js";
import type {
  OpenSessionRequest,
  ReadSessionRequest,
  RecordStepRequest,
  SessionOutputSchema,
  WriteSessionRequest,
  WriteSessionResponseSchema,
} from "../../gen/muster/v1/session_service_pb.js";
import type { JobRow } from "../../projections/queries/job-list.js";
import { hasEnded, readJob, requireJob } from "../../projections/queries/jobs.js";
import { agentOfNode } from "../../projections/queries/nodes.js";
import { submitterOf } from "../../projections/queries/submitter.js";
import type { Cell } from "../effects/cell.js";
import { unlessAborted } from "../support/async.js";

const WAIT_FOR_AGENT_MS = 200;
/** An agent of 0.1.0 never answers. */
const OPEN_TIMEOUT_MS = 60_000;
/** How long a repeated call, or a further connection of one forward, shares the first one's entry in the audit. */
const AUDITED = { forMs: 3_600_000, most: 10_000 };

type Kind = MessageInitShape<typeof SessionRequestSchema>["kind"];

interface Place {
  readonly agentId: string;
  readonly jobId: string;
  readonly runId: string;
  readonly pod: number;
  /** Its opener's name is part of it, so that nobody else can name the session. */
  readonly id: string;
}

const idPrefix = ({ user, role }: Caller): string => `${role}:${user}:`;

function nameOf({ agentId, jobId, runId, pod, id }: Place): string {
  return [jobId, runId, pod, id, agentId].join("/");
}

function placeOf(name: string, caller: Caller): Place {
  const [, jobId = "", runId = "", pod, id = "", agentId = ""] =
    /^(\w+)\/([^/]+)\/(\d{1,9})\/([^/]+)\/(.+)$/s.exec(name) ?? [];
  if (pod === undefined) throw invalid("session", "did not come from OpenSession");
  if (!id.startsWith(idPrefix(caller)))
    throw new Refusal("denied", "only whoever opened a session may use it");
  return { agentId, jobId, runId, pod: Number(pod), id };
}

export class SessionRouter {
  /** When each entry was recorded, oldest first. */
  readonly #audited = new Map<string, number>();

  constructor(private readonly cell: Cell) {}

  async open(caller: Caller, request: OpenSessionRequest, signal: AbortSignal): Promise<string> {
    const { views, agents, isPast } = this.cell;
    if (isPast) throw new Refusal("wrong-state", "this server shows a past state; ask the live one");
    const row = await this.cell.query(() => requireJob(views, request.jobId));
    requireEntry(caller, row.id, { ...row, ...submitterOf(views, row) });
    const target = checkOpening(request);
    const { runId, pod, node } = await this.#startedPod(row, request, signal);
    const agentId = agentOfNode(views, node?.cluster ?? "", node?.name ?? "");
    if (agentId === undefined) throw new Refusal("wrong-state", `node ${node?.name} has gone`);
    // A job's own steps wait out an agent's restart. A person would rather be told.
    if (!agents.sessionOf(agentId) && !agents.isGathering && !caller.fromJob)
      throw new Refusal("wrong-state", `the agent of node ${node?.name} is away; try again when it is back`);
    const opened = { runId, pod, target: audited(target) };
    await this.#audit(caller, request.id, jobEvent(row.id, { case: "sessionOpened", value: opened }));
    const place = { agentId, jobId: row.id, runId, pod, id: idPrefix(caller) + request.id };
    const value = { ...request, lingerSeconds: request.lingerSeconds || DEFAULT_SESSION_LINGER_SECONDS };
    const asking = this.#ask(place, { case: "open", value }, signal);
    if (!(await Promise.race([asking, sleep(OPEN_TIMEOUT_MS, undefined, { ref: false })])))
      throw new Refusal("wrong-state", `the agent of node ${node?.name} does not answer, and may be too old`);
    return nameOf(place);
  }

  /** The next page is asked for only when the reader has taken the last. */
  async *read(
    caller: Caller,
    request: ReadSessionRequest,
    signal: AbortSignal,
  ): AsyncGenerator<MessageInitShape<typeof SessionOutputSchema>> {
    const { agents } = this.cell;
    const place = placeOf(request.session, caller);
    for (let { offset } = request; ; ) {
      if (!agents.sessionOf(place.agentId) && !agents.isGathering)
        yield { notice: "the node's agent is away; waiting for it" };
      for (const output of (await this.#ask(place, { case: "read", value: { offset } }, signal)).output) {
        offset += BigInt(output.data.length);
        yield output;
        if (output.end) return;
      }
    }
  }

  async write(
    caller: Caller,
    request: WriteSessionRequest,
    signal: AbortSignal,
  ): Promise<MessageInitShape<typeof WriteSessionResponseSchema>> {
    const place = placeOf(request.session, caller);
    checkWrite(request);
    return (await this.#ask(place, { case: "write", value: request }, signal)).written ?? {};
  }

  async close(caller: Caller, session: string, signal: AbortSignal): Promise<void> {
    await this.#ask(placeOf(session, caller), { case: "close", value: {} }, signal);
  }

  async recordStep(caller: Caller, { jobId, runId, step }: RecordStepRequest): Promise<void> {
    const { views, engine } = this.cell;
    const row = await this.cell.query(() => requireJob(views, jobId));
    requireEntry(caller, row.id, { ...row, ...submitterOf(views, row) });
    await engine.execute(caller, ({ jobs }) => {
      const run = jobs.byId.get(row.id)?.run;
      if (run?.id !== runId) return record([]);
      checkStep(step, run.pods.length);
      return record([jobEvent(row.id, { case: "stepRecorded", value: { runId, step } })]);
    });
  }

  /** The ranks of a gang start one after another, so one that has been placed is waited for. */
  async #startedPod(
    row: JobRow,
    { rank, target }: OpenSessionRequest,
    signal: AbortSignal,
  ): Promise<{ runId: string; pod: number; node: RunPod["node"] }> {
    const { views, projected } = this.cell;
    for (;;) {
      const position = projected.value;
      const { runs, state } = readJob(views, row);
      const run = runs.at(-1);
      const why = hasEnded(state) ? "has ended" : "is not running yet";
      const isCopy = target?.kind.case === "path";
      if (!run || (run.endTime && !isCopy)) throw new Refusal("wrong-state", `job ${row.id} ${why}`);
      const pod = rank === undefined ? 0 : run.pods.findIndex((each) => each.rank === rank);
      const { start, exit, node } = run.pods[pod] ?? {};
      const ranks = [...new Set([run.pods[0]?.rank, run.pods.at(-1)?.rank])].join(" to ");
      if (!node) throw new Refusal("not-found", `job ${row.id} has no rank ${rank}, only ${ranks}`);
      if (start && (isCopy || !exit)) return { runId: run.id, pod, node };
      if (exit || run.endTime)
        throw new Refusal(
          "wrong-state",
          `that rank of job ${row.id} ${start ? "has ended" : "never started"}`,
        );
      await projected.reach(position + 1, signal);
    }
  }

  async #audit(caller: Caller, id: string, event: ReturnType<typeof jobEvent>): Promise<void> {
    const key = JSON.stringify([caller.user, caller.tokenId, id.split(".")[0], event]);
    const nowMs = performance.now();
    for (const [oldest, atMs] of this.#audited) {
      if (atMs > nowMs - AUDITED.forMs && this.#audited.size < AUDITED.most) break;
      this.#audited.delete(oldest);
    }
    if (this.#audited.has(key)) return;
    await this.cell.engine.execute(caller, () => record([event]));
    this.#audited.set(key, nowMs);
  }

  /** Waits for an agent that is away, as long as the run lasts. */
  async #ask(
    { agentId, jobId, runId, pod, id }: Place,
    kind: Kind,
    signal: AbortSignal,
  ): Promise<SessionAnswer> {
    const { agents, engine } = this.cell;
    for (; ; await sleep(WAIT_FOR_AGENT_MS, undefined, { signal })) {
      const asked = agents.sessionOf(agentId)?.session({ ref: { jobId, runId, pod }, id, kind });
      const answer = asked && (await unlessAborted(asked, signal));
      if (answer?.error) throw new Refusal("wrong-state", `job ${jobId}: ${answer.error}`);
      if (answer) return answer;
      // A server that is no longer the writer will see no agent again.
      const isLive = await engine.execute(SYSTEM, ({ jobs }) => ({
        events: [],
        result: jobs.byId.get(jobId)?.run?.id === runId,
      }));
      if (!isLive && !agents.isGathering)
        throw new Refusal("wrong-state", `the run of job ${jobId} is over, and its node's agent is away`);
    }
  }
}
