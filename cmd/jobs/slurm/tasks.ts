// Runs a step's tasks, each in a session of its own, with this process's streams.

import { closeSync, constants, fstatSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { isatty } from "node:tty";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { JobSession } from "../../../infra/client/session.js";
import { note } from "../../support/output/print.js";
import { copyOutput, feed, terminalSize } from "../terminal.js";
import type { Variables } from "./environment.js";
import { getJob } from "./find.js";
import { leaveBehind } from "./shepherd.js";

const PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;
/** A step outlives any outage of the server, and ends with its job at the latest. */
const FOR_EVER = 2 ** 32 - 1;
const KILL_WAIT_MS = 30_000;
const MAX_LINE_BYTES = 2 ** 16;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const HUNG_UP = 129;

export interface Task {
  readonly pod: number;
  readonly node: string;
  readonly env: Variables;
  /** All of the pod's if unset. */
  readonly gpus: readonly number[] | undefined;
  /** For standard output and standard error. Unset is this process's own. */
  readonly files: readonly (string | undefined)[];
}

export interface Launch {
  readonly job: Job;
  readonly command: string[];
  readonly workingDir: string;
  readonly truncates: boolean;
  readonly labels: boolean;
  readonly pty: boolean;
  readonly killsOnBadExit: boolean;
  /** The step's own time limit, and how long it goes on after its first task has ended. 0 is for ever. */
  readonly limitSeconds: number;
  readonly waitSeconds: number;
}

type Sink = (data: Uint8Array) => void | Promise<void>;

/** Passes on whole lines, so that those of several tasks do not mix. Empty data flushes. */
function byLines(label: string, sink: Sink): Sink {
  let held = "";
  return (data) => {
    const text = held + Buffer.from(data).toString("latin1");
    const end =
      data.length === 0 || text.length > MAX_LINE_BYTES
        ? text.length
        : Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1;
    held = text.slice(end);
    return end > 0
      ? sink(
          Buffer.from(
            text.slice(0, end).replace(/[^\n]+\n?|\n/g, (line) => label + line),
            "latin1",
          ),
        )
      : undefined;
  };
}

/** A batch script's is /dev/null, which is not worth sending. */
function hasInput(): boolean {
  return isatty(0) || !fstatSync(0).isCharacterDevice();
}

function copyInput(sessions: readonly JobSession[]): void {
  const { stdin } = process;
  const send = (data: Uint8Array, eof = false): Promise<boolean[]> =>
    Promise.all(sessions.map((session) => session.write(data, eof).catch(() => false)));
  const end = (): void => void send(new Uint8Array(), true);
  stdin.on("end", end).on("error", end);
  stdin.on("data", (data: Buffer) => {
    stdin.pause();
    void send(data).then((open) => open.includes(true) && stdin.resume());
  });
}

/** When a job is stopped, every process gets SIGTERM from its node. A second could interrupt a checkpoint. */
async function isBeingStopped(connection: Connection, { id }: Job): Promise<boolean> {
  const { state, startTime, timeLimitSeconds } = await getJob(connection, id);
  const isOverdue =
    startTime && timeLimitSeconds > 0 && Date.now() > timestampMs(startTime) + 1000 * (timeLimitSeconds - 2);
  return state === JobState.STOPPING || !!isOverdue;
}

/** Gives the highest exit code, or with `killsOnBadExit` the first that is not 0. */
export async function runTasks(
  connection: Connection,
  tasks: readonly Task[],
  launch: Launch,
): Promise<number> {
  const { job, command, workingDir, pty } = launch;
  const files = new Map<string, number>();
  for (const path of new Set(tasks.flatMap((task) => task.files.flatMap((each) => each ?? [])))) {
    mkdirSync(dirname(path), { recursive: true });
    const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC } = constants;
    files.set(path, openSync(path, O_WRONLY | O_CREAT | O_APPEND | (launch.truncates ? O_TRUNC : 0)));
  }
  const stdin = !pty && hasInput();
  const openings = tasks.map(({ pod, env, gpus }, rank) => {
    const value = {
      ...{ command, workingDir, stdin, terminal: pty && rank === 0 ? terminalSize() : undefined },
      env: Object.entries(env).map(([name, text]) => ({ name, value: text })),
      isTask: !!job.slurm,
      gpus: gpus && { indexes: [...gpus] },
    };
    const target = { kind: { case: "exec" as const, value } };
    return JobSession.open(connection, { jobId: job.id, rank: pod, lingerSeconds: FOR_EVER, target });
  });
  const signalAll = (name: string): void => {
    for (const opening of openings) opening.then((session) => session.signal(name)).catch(() => {});
  };
  const timers: NodeJS.Timeout[] = [];
  const after = (ms: number, act: () => void): void =>
    void timers.push(setTimeout(act, Math.min(ms, LONGEST_TIMER_MS)));
  function stop(why: string): void {
    note(`srun: ${why}`);
    signalAll("SIGTERM");
    after(KILL_WAIT_MS, () => signalAll("SIGKILL"));
  }
  let interrupts = 0;
  async function passOn(name: NodeJS.Signals): Promise<void> {
    if (name === "SIGTERM" && (await isBeingStopped(connection, job).catch(() => false))) return;
    signalAll(name === "SIGINT" && ++interrupts > 1 ? "SIGKILL" : name);
  }
  for (const name of PASSED_ON) process.on(name, passOn);
  if (launch.limitSeconds > 0)
    after(1000 * launch.limitSeconds, () => stop("the step has reached its time limit"));

  let [ended, firstFailure] = [0, 0];
  async function follow(session: JobSession, rank: number): Promise<number> {
    const { node, files: paths } = tasks[rank] as Task;
    const label = launch.labels ? `${String(rank).padStart(String(tasks.length - 1).length)}: ` : "";
    const sinks = paths.map((path, stream): Sink => {
      const file = files.get(path ?? "");
      const sink: Sink = (data) =>
        file === undefined ? copyOutput({ data, stderr: stream === 1 }) : writeFileSync(file, data);
      const isShared = !pty && tasks.some((other, index) => index !== rank && other.files[stream] === path);
      return label || isShared ? byLines(label, sink) : sink;
    });
    const { exitCode, message } = await session.read(({ data, stderr }) => sinks[Number(stderr)]?.(data));
    for (const sink of sinks) await sink(new Uint8Array());
    if (exitCode !== 0)
      note(`srun: error: ${node}: task ${rank}: ${message || `Exited with exit code ${exitCode}`}`);
    if (ended++ === 0 && launch.waitSeconds > 0)
      after(1000 * launch.waitSeconds, () => stop("its other tasks have had their time"));
    if (exitCode !== 0 && launch.killsOnBadExit && firstFailure === 0) {
      firstFailure = exitCode;
      if (ended < tasks.length) stop("ending the other tasks");
    }
    return exitCode;
  }
  let keyboard: ReturnType<typeof feed> | undefined;
  try {
    const sessions = await Promise.all(openings);
    leaveBehind({ sessions: sessions.map(({ name }) => name) });
    if (pty && sessions[0]) keyboard = feed(sessions[0], true);
    else if (stdin) copyInput(sessions);
    const codes = await Promise.race([
      Promise.all(sessions.map(follow)),
      ...(keyboard ? [keyboard.left.then(() => [HUNG_UP])] : []),
    ]);
    return firstFailure || Math.max(...codes);
  } finally {
    keyboard?.stop();
    if (stdin) process.stdin.destroy();
    timers.forEach(clearTimeout);
    for (const file of files.values()) closeSync(file);
    await Promise.allSettled(openings.map(async (opening) => (await opening).close()));
    leaveBehind({ sessions: undefined });
  }
}
