import { spawn } from "node:child_process";
import { create } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { SYSTEM } from "../../domain/access/caller.js";
import { closeNotice, type Notice } from "../../domain/jobs/notices.js";
import { withCause } from "../../domain/text.js";
import { type Job, ReadOutputRequestSchema } from "../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { readJob, requireJob } from "../../projections/queries/jobs.js";
import { sendSignal } from "../agent/supervisor/processes.js";
import type { Cell } from "../effects/cell.js";
import { readOutput } from "../operations/read-output.js";
import { ignore, unlessAborted } from "../support/async.js";
import { oneLine } from "../support/words.js";

const AT_ONCE = 8;
const TIMEOUT_MS = 60_000;
const RETRY_MS = { first: 1_000, longest: 600_000 };
const GIVE_UP_MS = 86_400_000;
const OUTPUT = { lines: 20, length: 8_192, patienceMs: 5_000 };
const OPENERS: ReadonlySet<string | undefined> = new Set(["podStarted", "runIdleWarned", "jobEnded"]);
const NO_COMMAND = "the server was started without --notify-command";

async function lastLines(cell: Cell, job: Job): Promise<string> {
  const run = job.runs.at(-1);
  const pod = run?.failure?.pod ?? 0;
  const logged = run?.pods[pod]?.exit?.outputTail ?? "";
  // What a terminal showed is for its owner's eyes alone.
  if (logged || !run || job.spec?.pods.some(({ interactive }) => interactive?.terminal)) return logged;
  const patience = AbortSignal.timeout(OUTPUT.patienceMs);
  const wanted = create(ReadOutputRequestSchema, { jobId: job.id, pod, tailLines: OUTPUT.lines });
  let tail = Buffer.alloc(0);
  const read = async (): Promise<void> => {
    for await (const { data } of readOutput(cell, SYSTEM, wanted, patience)) {
      patience.throwIfAborted();
      if (data) tail = Buffer.concat([tail, data]).subarray(-OUTPUT.length);
    }
  };
  await unlessAborted(read(), patience).catch(ignore);
  return tail.toString();
}

function summaryOf({ when, array, warning }: Notice, job: Job): string {
  const title = `${array ? "Array" : `Job ${job.number}`} (${job.name || job.jobSet})`;
  if (when === "start") return `${title} has started`;
  if (when === "idle") return `${title}: ${warning}`;
  if (!array) return `${title} ${withCause(JobState[job.state].toLowerCase(), job.failure?.message)}`;
  return `${title} has ended: ${array.succeeded} succeeded, ${array.failed} failed, ${array.cancelled} cancelled`;
}

/** What the command reads. docs/notify.md describes it. */
async function messageFor(cell: Cell, notice: Notice): Promise<object> {
  const job = await cell.query((views) => readJob(views, requireJob(views, notice.jobId)));
  const { id, number, name, owner, queue, jobSet, arrayIndex, exitCode, failure, startTime, endTime } = job;
  return {
    id: notice.id,
    event: notice.when,
    recipient: notice.recipient || owner,
    summary: oneLine(summaryOf(notice, job)),
    job: {
      ...{ id, number: Number(number), name, owner, queue, jobSet, arrayIndex, exitCode },
      state: JobState[job.state].toLowerCase(),
      nodes: [...new Set(job.runs.at(-1)?.pods.map(({ node }) => node?.name))],
      startTime: startTime && timestampDate(startTime),
      endTime: endTime && timestampDate(endTime),
    },
    cause: failure && { kind: Cause[failure.cause]?.toLowerCase(), message: failure.message },
    array: notice.array,
    lastLines: notice.when === "start" ? "" : await lastLines(cell, job),
  };
}

/** Gives what went wrong, or "". Nothing of the job's is in the command's line or environment. */
function runCommand(command: string, message: object, stop: AbortSignal): Promise<string> {
  return new Promise((resolve) => {
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !name.startsWith("MUSTER_")),
    );
    const child = spawn("/bin/sh", ["-c", command], {
      env,
      detached: true,
      stdio: ["pipe", "ignore", "pipe"],
    });
    let said = "";
    const kill = (): void => void (child.pid && sendSignal(-child.pid, "SIGKILL"));
    const timer = setTimeout(kill, TIMEOUT_MS);
    const end = (problem: string): void => {
      clearTimeout(timer);
      stop.removeEventListener("abort", kill);
      resolve(problem);
    };
    stop.addEventListener("abort", kill);
    child.stderr?.on("data", (data: Buffer) => {
      said = (said + data).slice(-500);
    });
    child.stdin?.on("error", ignore).end(`${JSON.stringify(message)}\n`);
    child.once("error", (error) => end(error.message));
    child.once("exit", (code, signal) =>
      end(code === 0 ? "" : withCause(signal ?? `exit code ${code}`, said.trim())),
    );
  });
}

/** Runs the admin's command for each open notice, while this server is the writer. Gives what stops that. */
export function deliverNotices(cell: Cell, command: string | undefined): () => void {
  const { engine, logger } = cell;
  const stop = new AbortController();
  const busy = new Set<string>();
  /** How long each notice rested after its latest failure. */
  const rests = new Map<string, number>();
  let running = 0;
  let isLooking = false;
  /** Whether any unfinished job has asked for word. If none has, other jobs' events cost no look. */
  let isAsked = true;

  async function deliver(notice: Notice, ageMs: number): Promise<void> {
    const problem = command
      ? await runCommand(command, await messageFor(cell, notice), stop.signal)
      : NO_COMMAND;
    if (problem && command && ageMs < GIVE_UP_MS) throw new Error(problem);
    // The command's own words may hold the admin's secrets, so they stay out of the log.
    const told = problem && command ? "the notify command failed for a day" : problem;
    await engine.execute(SYSTEM, ({ notices }) => closeNotice(notices, notice.id, told));
    rests.delete(notice.id);
    busy.delete(notice.id);
  }

  function rest({ id, jobId }: Notice, error: Error): void {
    if (stop.signal.aborted) return;
    const restMs = Math.min(2 * (rests.get(id) ?? 0) || RETRY_MS.first, RETRY_MS.longest);
    rests.set(id, restMs);
    logger.warn({ job: jobId, problem: error.message, restMs }, "a notice was not delivered");
    setTimeout(() => busy.delete(id) && look(), restMs).unref();
  }

  function look(): void {
    if (isLooking || running >= AT_ONCE || stop.signal.aborted) return;
    isLooking = true;
    setImmediate(() => {
      isLooking = false;
      if (engine.isWriter && !stop.signal.aborted) takeDue().catch(ignore);
    });
  }

  /** The read is answered only once what it saw is durable. */
  async function takeDue(): Promise<void> {
    const { due, nowMs } = await engine.read(({ notices }, nowMs) => {
      isAsked = notices.byJob.size > 0 || notices.open.size > 0;
      const due: Notice[] = [];
      for (const notice of notices.open.values())
        if (!busy.has(notice.id) && due.push(notice) === AT_ONCE) break;
      return { due, nowMs };
    });
    for (const notice of due) {
      if (busy.has(notice.id) || running >= AT_ONCE || stop.signal.aborted) continue;
      busy.add(notice.id);
      running++;
      void deliver(notice, nowMs - notice.sinceMs)
        .catch((error: Error) => rest(notice, error))
        .finally(() => {
          running--;
          look();
        });
    }
  }

  engine.on("ready", look);
  engine.on("commit", (entries) => {
    for (const { event } of entries) {
      const kind = event.area.case === "jobs" ? event.area.value.kind : undefined;
      if (kind?.case === "jobSubmitted" && kind.value.spec?.notify) isAsked = true;
      if (isAsked && OPENERS.has(kind?.case)) look();
    }
  });
  look();
  return () => stop.abort();
}
