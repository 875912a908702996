import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Caller } from "../../domain/access/caller.js";
import { seesValuesOf } from "../../domain/access/secrecy.js";
import { Refusal } from "../../domain/refusal.js";
import { plural } from "../../domain/text.js";
import type { OutputData } from "../../gen/muster/v1/agent_service_pb.js";
import type { OutputSchema, ReadOutputRequest, Run } from "../../gen/muster/v1/job_service_pb.js";
import type { JobRow } from "../../projections/queries/job-list.js";
import { hasEnded, readJob, readSubmission } from "../../projections/queries/jobs.js";
import { agentOfNode } from "../../projections/queries/nodes.js";
import type { Cell } from "../effects/cell.js";
import { merge, unlessAborted } from "../support/async.js";
import { requireWatch, watchableJob } from "./visibility.js";

export type Output = MessageInitShape<typeof OutputSchema>;
export type OutputWanted = Pick<
  ReadOutputRequest,
  "jobId" | "attempt" | "pod" | "follow" | "cursors" | "tailLines"
> & { readonly attached?: boolean };

const WAIT_FOR_OUTPUT_MS = 10_000;
const WAIT_FOR_AGENT_MS = 200;
/** A node waits for an attached reader only while it hears of it. */
const REMIND_EVERY_MS = 15_000;

/** Reads the output of one run's pods. */
class RunOutput {
  #run: Run;
  #readAt = 0;
  readonly #answered = new Set<number>();

  constructor(
    private readonly cell: Cell,
    private readonly row: JobRow,
    run: Run,
    private readonly wanted: OutputWanted,
    private readonly signal: AbortSignal,
  ) {
    this.#run = run;
  }

  async *of(pod: number): AsyncGenerator<Output> {
    if (!(await this.#hasReachedAgent(pod))) return;
    let askedFrom = 0n;
    const remind = (): void => void this.#ask(pod, askedFrom, 0);
    const reminder = this.wanted.attached ? setInterval(remind, REMIND_EVERY_MS) : undefined;
    const stop = (): void => clearInterval(reminder);
    this.signal.addEventListener("abort", stop);
    try {
      yield* this.#pages(pod, (cursor) => {
        askedFrom = cursor;
      });
    } finally {
      stop();
    }
  }

  async *#pages(pod: number, asking: (cursor: bigint) => void): AsyncGenerator<Output> {
    const base = { attempt: this.#run.attempt, pod };
    for (let cursor = this.wanted.cursors[pod] ?? 0n; ; ) {
      asking(cursor);
      const data = yield* this.#fetch(pod, cursor);
      if (typeof data === "string" || data.error) {
        const why = typeof data === "string" ? data : data.error;
        const tail = cursor === 0n ? this.#refreshed().pods[pod]?.exit?.outputTail : undefined;
        yield { ...base, gap: true, notice: `${why}${tail ? "; these are its last lines" : ""}` };
        if (tail) yield { ...base, data: Buffer.from(tail) };
        return;
      }
      if (data.truncated)
        yield { ...base, gap: true, notice: "earlier output was dropped, since only the tail is kept" };
      cursor = data.cursor;
      this.#answered.add(pod);
      for (const chunk of data.chunks) {
        yield {
          ...base,
          data: chunk.data,
          stderr: chunk.stderr,
          cursor: chunk === data.chunks.at(-1) ? cursor : 0n,
        };
      }
      if (data.complete || (!this.wanted.follow && data.chunks.length === 0)) return;
    }
  }

  #refreshed(): Run {
    const { views, projected } = this.cell;
    if (this.#readAt === projected.value) return this.#run;
    this.#readAt = projected.value;
    this.#run = readJob(views, this.row).runs.find(({ id }) => id === this.#run.id) ?? this.#run;
    return this.#run;
  }

  async #hasReachedAgent(index: number): Promise<boolean> {
    for (let pod = this.#run.pods[index]; pod; pod = this.#refreshed().pods[index]) {
      if (pod.start || pod.exit || !this.wanted.follow) return pod.accepted && pod.start !== undefined;
      await this.cell.projected.reach(this.#readAt + 1, this.signal);
    }
    return false;
  }

  #ask(pod: number, cursor: bigint, waitMs: number): Promise<OutputData | undefined> | undefined {
    const { cluster = "", name = "" } = this.#run.pods[pod]?.node ?? {};
    const { attached } = this.wanted;
    const tailLines = cursor === 0n && !this.#answered.has(pod) ? this.wanted.tailLines : undefined;
    return this.cell.agents.sessionOf(agentOfNode(this.cell.views, cluster, name) ?? "")?.readOutput({
      ref: { jobId: this.row.id, runId: this.#run.id, pod },
      cursor,
      tailLines,
      // A tail is of what there is now. While the agent waited, lines would come and be skipped.
      waitMs: tailLines === undefined ? waitMs : 0,
      attached,
    });
  }

  /** The agent's answer, or why there is none. */
  async *#fetch(pod: number, cursor: bigint): AsyncGenerator<Output, OutputData | string> {
    const { follow } = this.wanted;
    const { cluster = "", name = "" } = this.#run.pods[pod]?.node ?? {};
    let told = false;
    for (;;) {
      if (agentOfNode(this.cell.views, cluster, name) === undefined)
        return `the output is on node ${name}, which has gone`;
      const asked = this.#ask(pod, cursor, follow ? WAIT_FOR_OUTPUT_MS : 0);
      const data = asked && (await unlessAborted(asked, this.signal));
      if (data) return data;
      if (!told && !this.cell.agents.isGathering) {
        const away = `the output is on node ${name}, whose agent is away`;
        // Clients take "unavailable" to be about the server, and wait for it.
        if (!follow)
          throw new Refusal(
            "wrong-state",
            `${away}; try again when it is back, or follow the output to wait`,
          );
        yield { attempt: this.#run.attempt, pod, notice: `${away}; waiting for it` };
        told = true;
      }
      await sleep(WAIT_FOR_AGENT_MS, undefined, { signal: this.signal });
    }
  }
}

/** With `follow`, waits for a run that is still to come. Undefined if the job has had none. */
async function findRun(
  cell: Cell,
  row: JobRow,
  { attempt, follow }: OutputWanted,
  signal: AbortSignal,
): Promise<Run | undefined> {
  for (;;) {
    const position = cell.projected.value;
    const { runs, state } = readJob(cell.views, row);
    const run = attempt === 0 ? runs.at(-1) : runs.find((each) => each.attempt === attempt);
    if (run) return run;
    if (!follow || hasEnded(state)) {
      if (attempt === 0) return undefined;
      throw new Refusal(
        "not-found",
        `job ${row.id} has had ${plural(runs.length, "run")}, so it has no run ${attempt}`,
      );
    }
    await cell.projected.reach(position + 1, signal);
  }
}

/** Fetches a run's output from its agents. */
export async function* readOutput(
  cell: Cell,
  caller: Caller,
  wanted: OutputWanted,
  signal: AbortSignal,
): AsyncGenerator<Output> {
  if (cell.isPast)
    throw new Refusal("wrong-state", "this server shows a past state, and has no output; ask the live one");
  const row = await cell.query((views) => watchableJob(views, caller, wanted.jobId));
  const hasTerminal = readSubmission(cell.views, row)?.spec?.pods.some(
    ({ interactive }) => interactive?.terminal,
  );
  if (hasTerminal && !seesValuesOf(caller, row.owner))
    throw new Refusal("denied", `job ${row.id} has a terminal, which only its owner and admins may read`);
  const run = await findRun(cell, row, wanted, signal);
  if (!run) {
    yield { notice: "the job has not run" };
    return;
  }
  if (wanted.pod !== undefined && wanted.pod >= run.pods.length) {
    throw new Refusal("not-found", `job ${row.id} has ${plural(run.pods.length, "pod")}, counted from 0`);
  }
  setMaxListeners(0, signal);
  // An attached reader can make the job wait, which only its owner may.
  const attached = wanted.attached && caller.user === row.owner;
  const output = new RunOutput(cell, row, run, { ...wanted, attached }, signal);
  const sources = (wanted.pod === undefined ? [...run.pods.keys()] : [wanted.pod]).map((pod) =>
    output.of(pod),
  );
  for (const source of wanted.follow ? [merge(sources)] : sources) {
    for await (const piece of source) {
      requireWatch(cell.views, caller, row);
      yield piece;
    }
  }
}
