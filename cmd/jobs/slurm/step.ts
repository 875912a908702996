// One srun inside a job.

import { basename, dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { foldHosts } from "../../../domain/jobs/host-list.js";
import { fillFileName, foldCounts } from "../../../domain/jobs/slurm.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { NodeService } from "../../../gen/muster/v1/node_service_pb.js";
import { SessionService } from "../../../gen/muster/v1/session_service_pb.js";
import { OpenMode } from "../../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { retrying } from "../../../infra/client/retry.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { parseCount, parseTimeLimit } from "../../../infra/formats/slurm/values.js";
import { note } from "../../support/output/print.js";
import { patternOf } from "./batch.js";
import { unixUser } from "./command.js";
import { asVariables, exported } from "./environment.js";
import { amountsOf, runOf } from "./job-fields.js";
import { type Shape, shapeOf } from "./layout.js";
import { parseOpenMode } from "./request.js";
import { leaveBehind } from "./shepherd.js";
import { type Claim, placeStep, type Room, without } from "./step-layout.js";
import { StepLedger } from "./step-ledger.js";
import { type Launch, runTasks, type Task } from "./tasks.js";

/** salloc sets it. A batch script's ledger lies beside the script. */
export const LEDGER_VARIABLE = "MUSTER_STEPS";
const LOOK_EVERY_MS = 100;
/** A task has these from its own node's pod. */
const OF_THIS_NODE = /^(SLURMD_NODENAME|SLURM_(CPUS|GPUS)_ON_NODE|SLURM_(JOB|STEP)_GPUS)$/;

async function roomsOf(connection: Connection, job: Job): Promise<Room[]> {
  const pods = job.spec?.pods ?? [];
  const nodes = pods[0]?.exclusive
    ? (await retrying(connection, () => connection.client(NodeService).listNodes({}))).nodes
    : [];
  return (runOf(job)?.pods ?? []).map(({ node }, pod) => {
    const whole = nodes.find(({ cluster, spec }) => cluster === node?.cluster && spec?.name === node.name);
    const { cpus, gpus } = amountsOf(whole?.spec?.resources ?? pods[pod]?.requests ?? {});
    return {
      pod,
      node: node?.name ?? "",
      tasks: job.slurm?.tasks[pod] ?? 1,
      cpus,
      gpus: [...Array(gpus).keys()],
    };
  });
}

function ledgerOf({ number }: Job, env: NodeJS.ProcessEnv): StepLedger | undefined {
  const script = env.MUSTER_JOB_NUMBER === `${number}` && env.MUSTER_SCRIPT;
  const dir = script
    ? join(dirname(script), "steps")
    : env.SLURM_JOB_ID === `${number}` && env[LEDGER_VARIABLE];
  return dir ? new StepLedger(dir) : undefined;
}

async function waitForRoom(ledger: StepLedger, shape: Shape, rooms: readonly Room[]): Promise<Claim[]> {
  for (let hasSaid = false; ; await sleep(LOOK_EVERY_MS)) {
    const held = ledger.held();
    const claims = held && placeStep(shape, without(rooms, held));
    if (claims) return claims;
    if (held && !hasSaid) note("srun: waiting for other steps to leave room; --overlap would share theirs");
    hasSaid ||= !!held;
  }
}

function tasksOf(
  job: Job,
  step: number,
  claims: readonly Claim[],
  shape: Shape,
  options: Options,
  launch: Launch,
  env: NodeJS.ProcessEnv,
): Task[] {
  const total = claims.reduce((sum, { tasks }) => sum + tasks, 0);
  const perNode = foldCounts(claims.map(({ tasks }) => tasks));
  const shared = asVariables({
    ...Object.fromEntries(
      Object.entries(exported(options, env)).filter(([name]) => !OF_THIS_NODE.test(name)),
    ),
    ...{
      SLURM_STEP_ID: step,
      SLURM_STEPID: step,
      SLURM_STEP_NODELIST: foldHosts(claims.map(({ node }) => node)),
    },
    ...{
      SLURM_STEP_NUM_NODES: claims.length,
      SLURM_STEP_NUM_TASKS: total,
      SLURM_STEP_TASKS_PER_NODE: perNode,
    },
    ...(!options.has("preserve-env") && {
      SLURM_NTASKS: total,
      SLURM_NPROCS: total,
      SLURM_NNODES: claims.length,
      SLURM_TASKS_PER_NODE: perNode,
    }),
    ...(options.has("cpus-per-task") && { SLURM_CPUS_PER_TASK: shape.cpusPerTask }),
    ...(shape.tasksPerNode && { SLURM_NTASKS_PER_NODE: shape.tasksPerNode }),
  });
  const output = patternOf(options, "output");
  const patterns = [output, patternOf(options, "error") ?? output];
  const { gpusPerTask } = shape;
  const seesAll = (gpusPerTask ?? shape.gpusPerNode ?? shape.gpus) === undefined;
  const user = unixUser();
  let rank = 0;
  return claims.flatMap(({ pod, node, tasks, gpus }, nodeId) =>
    Array.from({ length: tasks }, (_, localId): Task => {
      const task = { step, nodeId, rank: rank++ };
      const place = { number: job.number, name: job.name, array: job.array, user, node, task };
      const own =
        gpusPerTask && !options.has("gpu-bind")
          ? gpus.slice(localId * gpusPerTask, (localId + 1) * gpusPerTask)
          : gpus;
      const variables = {
        SLURM_PROCID: task.rank,
        SLURM_LOCALID: localId,
        SLURM_NODEID: nodeId,
        SLURM_GPUS_ON_NODE: seesAll ? undefined : gpus.length,
      };
      const files = patterns.map(
        (pattern) => pattern && resolve(launch.workingDir, fillFileName(pattern, place)),
      );
      return {
        pod,
        node,
        env: { ...shared, ...asVariables(variables) },
        gpus: seesAll ? undefined : own,
        files,
      };
    }),
  );
}

/** Reads what can be wrong in srun's own options, before a job is made for it. */
export function launchOf(options: Options, command: string[], env: NodeJS.ProcessEnv): Omit<Launch, "job"> {
  for (const name of ["output", "error"]) patternOf(options, name);
  const openMode =
    options.read("open-mode", parseOpenMode) ??
    (env.SLURM_OPEN_MODE ? parseOpenMode(env.SLURM_OPEN_MODE) : undefined);
  return {
    command,
    workingDir: resolve(options.text("chdir") ?? "."),
    truncates: openMode ? openMode === OpenMode.TRUNCATE : !env.SLURM_RESTART_COUNT,
    labels: options.has("label"),
    pty: options.has("pty"),
    killsOnBadExit: (options.text("kill-on-bad-exit") ?? env.SLURM_KILL_BAD_EXIT ?? "0") !== "0",
    limitSeconds: options.read("time", parseTimeLimit) ?? 0,
    waitSeconds: options.read("wait", (text) => parseCount(text, 0)) ?? 0,
  };
}

/** The launch's job has its spec. Gives srun's exit code. */
export async function runStep(
  connection: Connection,
  options: Options,
  launch: Launch,
  env: NodeJS.ProcessEnv,
): Promise<number> {
  const { job } = launch;
  const run = runOf(job);
  if (!run || run.endTime)
    throw new Error(`job ${job.number} is not running; to start a new job, unset SLURM_JOB_ID`);
  const asked = shapeOf(options);
  const asksForGpus = (asked.gpusPerNode ?? asked.gpus) !== undefined;
  const shape = {
    ...asked,
    cpusPerTask:
      asked.cpusPerTask ?? (env.SRUN_CPUS_PER_TASK ? parseCount(env.SRUN_CPUS_PER_TASK) : undefined),
    gpusPerTask: asked.gpusPerTask ?? ((!asksForGpus && job.slurm?.gpusPerTask) || undefined),
  };
  const rooms = await roomsOf(connection, job);
  // A step with more tasks than the job asked for shares out the job's CPUs among them.
  const sized = [{ ...shape, cpusPerTask: shape.cpusPerTask ?? job.slurm?.cpusPerTask }, shape].find((each) =>
    placeStep(each, rooms),
  );
  if (!sized)
    throw new Error(
      `Unable to create step for job ${job.number}: it asks for more nodes, CPUs or GPUs than the job has`,
    );
  const ledger = ledgerOf(job, env);
  // A step inside a step would wait for its own parent.
  const overlaps =
    !ledger || options.has("overlap") || !!env.SLURM_OVERLAP || env.SLURM_STEP_ID !== undefined;
  const claims = overlaps ? (placeStep(sized, rooms) ?? []) : await waitForRoom(ledger, sized, rooms);
  ledger?.hold(overlaps ? [] : claims);
  const id = ledger?.id ?? run.steps.length;
  const tasks = tasksOf(job, id, claims, sized, options, launch, env);
  const step = {
    id,
    name: options.text("job-name") ?? basename(launch.command[0] ?? ""),
    pods: claims.map(({ pod }) => pod),
    tasks: tasks.length,
  };
  const record = (exitCode?: number): Promise<unknown> =>
    retrying(connection, () =>
      connection
        .client(SessionService)
        .recordStep({ jobId: job.id, runId: run.id, step: { ...step, exitCode } }),
    );
  let exitCode = 1;
  try {
    await record();
    leaveBehind({ step: { jobId: job.id, runId: run.id, step } });
    exitCode = await runTasks(connection, tasks, launch);
    return exitCode;
  } finally {
    ledger?.hold([]);
    // The tasks' result stands, whether or not the server hears of it.
    await record(exitCode).catch(() => {});
    leaveBehind({ step: undefined });
  }
}
