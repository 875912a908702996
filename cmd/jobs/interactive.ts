// Jobs that take their input from here: "run --stdin", "run --pty" and "shell".
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { type Job, JobService, type NewJob } from "../../gen/muster/v1/job_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import { EnvVarSchema, InteractiveSchema, Requeue } from "../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { readOutput } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { JobSession } from "../../infra/client/session.js";
import { untilSignal } from "../support/lifecycle.js";
import { note } from "../support/output/print.js";
import { conclude, followJobs, tellCauses } from "./follow.js";
import { copyOutput, type Feed, feed, terminalSize, terminalType } from "./terminal.js";

const SIGNAL_BASE = 128;
const TRY_AGAIN_MS = 1_000;

export interface InteractiveFlags {
  readonly stdin?: boolean;
  readonly pty?: boolean;
  /** Milliseconds. */
  readonly linger?: number;
  readonly quiet?: boolean;
  readonly json?: boolean;
}

/** Gives the job's first pod the input that the flags ask for. Input cannot be played again, so the job runs once. */
export function makeInteractive(job: NewJob | undefined, { stdin, pty, linger = 0 }: InteractiveFlags): void {
  if (linger > 0 && !stdin && !pty) throw new Error("--linger needs --pty or --stdin");
  const [spec, pod] = [job?.spec, job?.spec?.pods[0]];
  if (!spec || !pod || !(stdin || pty)) return;
  if (spec.requeue === Requeue.ALWAYS)
    throw new Error("--requeue would need the input again, which is not kept");
  const interactive = create(InteractiveSchema, {
    terminal: pty ? terminalSize() : undefined,
    lingerSeconds: Math.ceil(linger / 1000),
  });
  const term = pty ? [create(EnvVarSchema, { name: "TERM", value: terminalType() })] : [];
  const containers = pod.containers.map((each) =>
    each.env.some(({ name }) => name === "TERM") ? each : { ...each, env: [...term, ...each.env] },
  );
  spec.pods[0] = { ...pod, containers, interactive };
  spec.requeue = Requeue.NEVER;
}

/** Waits for an agent that is away. Undefined if the pod has ended first. */
async function takeInput(
  connection: Connection,
  jobId: string,
  hasExited: () => boolean,
): Promise<JobSession | undefined> {
  for (; !hasExited(); await sleep(TRY_AGAIN_MS)) {
    try {
      return await JobSession.open(connection, { jobId, target: { kind: { case: "attach", value: {} } } });
    } catch (error) {
      if (ConnectError.from(error).code !== Code.FailedPrecondition) throw error;
    }
  }
  return undefined;
}

/** A program draws its screen again when the size changes. */
async function redraw(session: JobSession): Promise<void> {
  const size = terminalSize();
  await session.resize({ ...size, columns: size.columns + 1 });
  await session.resize(size);
}

/** Joins this process's streams to the job's until either ends, and gives the exit code. */
export async function attachTo(
  connection: Connection,
  jobId: string,
  { pty, quiet, json, returning }: InteractiveFlags & { readonly returning?: boolean },
): Promise<number> {
  const [over, reading] = [new AbortController(), new AbortController()];
  let job: Job | undefined;
  let session: JobSession | undefined;
  let input: Feed | undefined;
  let onStart = (): void => {};
  const started = new Promise<void>((resolve) => {
    onStart = resolve;
  });
  const pod = () => job?.runs.at(-1)?.pods[0];
  const following = followJobs(
    connection,
    { jobIds: [jobId] },
    {
      ...(!pty && { progress: !quiet, output: "plain", attached: true }),
      ...{ quiet, json, signal: over.signal },
      onChange(now) {
        job = now;
        if (pod()?.start) onStart();
        // The node of a lost run may never come back to finish its output.
        if (now.runs.at(-1)?.failure?.cause === Cause.LOST) reading.abort();
      },
    },
  );

  async function show(): Promise<void> {
    const tailLines = returning ? terminalSize().rows : undefined;
    const request = { jobId, pod: 0, follow: true, attached: true, tailLines };
    for await (const output of readOutput(connection, request, reading.signal)) {
      if (output.notice) note(`muster: ${output.notice}`);
      await copyOutput(output);
    }
  }

  /** Resolves with the reason if this end leaves first. */
  async function converse(): Promise<string | undefined> {
    await Promise.race([started, following]);
    if (!pod()?.start) return undefined;
    const attaching = takeInput(connection, jobId, () => over.signal.aborted || !!pod()?.exit);
    // A job that is over at once still has its output.
    const leaving = attaching.then(async (taken) => {
      session = taken;
      if (!taken || over.signal.aborted) return following.then(() => undefined);
      input = feed(taken, !!pty);
      if (pty) (returning ? redraw(taken) : taken.resize(terminalSize())).catch(() => {});
      const dismissed = taken
        .read(() => {})
        .then(
          ({ message }) => message,
          () => "",
        );
      return Promise.race([
        input.left.then(() => "detached"),
        dismissed.then((why) => why || following.then(() => undefined)),
      ]);
    });
    const showing = pty ? Promise.race([attaching, following]).then(show) : undefined;
    const ending = Promise.all([following, showing]).then(() => undefined);
    return Promise.race([ending, leaving.then((why) => why ?? ending)]);
  }

  const signalled = untilSignal(["SIGINT", "SIGTERM", "SIGHUP"]);
  const outcome = await Promise.race([converse(), signalled.then((signal) => ({ signal }))]).finally(() => {
    over.abort();
    reading.abort();
    input?.stop();
    return session?.close();
  });
  if (outcome === undefined) {
    if (job && (pty || quiet)) tellCauses([job]);
    return (job ? conclude([job]) : 1) && (job?.exitCode || 1);
  }
  const name = job?.number ?? jobId;
  // Without its input the job could only wait, and nobody waits for a terminal that they have not seen.
  if (typeof outcome !== "string" && !returning && !(pty && pod()?.start)) {
    const cancel = { selector: { jobIds: [jobId] }, reason: "its input was interrupted" };
    await retrying(connection, () => connection.client(JobService).cancelJobs(cancel));
    note(`Cancelled job ${name}.`);
  } else {
    const why = typeof outcome === "string" && outcome !== "detached" ? `, since ${outcome}` : "";
    note(`Detached${why}. Job ${name} goes on${pty ? `: "muster shell ${name}" returns to it` : ""}.`);
  }
  return typeof outcome === "string"
    ? Number(outcome !== "detached")
    : SIGNAL_BASE + constants.signals[outcome.signal];
}
