import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { basename, isAbsolute, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { PodStartSchema, type Rendezvous, RendezvousSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Environment, PodHook } from "../executor.js";
import { gangEnvironment, inGang } from "../gang.js";
import type { Account } from "./accounts.js";
import { confine } from "./cgroups.js";
import { addressesOf, checkPod, notesOn, type Surroundings, stepOf } from "./plan.js";
import { processTable, TAG_VARIABLE } from "./processes.js";
import { SYSTEM_PATH, toolPath } from "./programs.js";
import { type PodRecord, writeRecord } from "./record.js";
import { type Accounts, become } from "./run-as.js";
import { type Launch, wrapperScript } from "./script.js";
import { createOutputFile, createScratch, readEnvFiles, removeScratch, type Scratch } from "./user-files.js";

const JOB_OOM_SCORE = "500";
/** All that a job gets of the agent's own environment. */
const INHERITED = ["PATH", "LANG", "LC_ALL", "TZ", "TMPDIR"];

export interface LaunchSettings {
  readonly host: string;
  readonly ignoreImages: boolean;
  readonly segmentBytes: number;
  readonly gpuEnv: Environment;
  readonly hooks: readonly PodHook[];
  readonly accountFor: Accounts["accountFor"];
  /** Where to make each pod's cgroup. */
  readonly cgroup: string | undefined;
}

/** What takes time to find out about a pod, gathered so that starting it is one step. */
export interface Prepared {
  readonly assignment: Assignment;
  readonly pod: Pod;
  readonly account: Account;
  readonly env: Environment;
  /** From the env files. It is never written down. */
  readonly filed: Environment;
  readonly hookEnv: Environment;
  readonly outputFile: string | undefined;
  /** Only on rank 0. */
  readonly rendezvous: Rendezvous | undefined;
}

export async function prepare(assignment: Assignment, settings: LaunchSettings): Promise<Prepared> {
  const { pod } = assignment;
  if (!pod) throw new Error("its assignment holds no pod");
  checkPod(pod, settings.ignoreImages);
  const account = await settings.accountFor(assignment);
  const filed = await readEnvFiles(pod, account);
  const outputFile = await createOutputFile(assignment, account);
  const leads = inGang(assignment) && assignment.rank === 0;
  const rendezvous = leads
    ? create(RendezvousSchema, { host: settings.host, port: await freePort() })
    : undefined;
  const leader = rendezvous ?? assignment.rendezvous;
  const hookEnv: Environment = {};
  for (const hook of settings.hooks) Object.assign(hookEnv, await hook.attach(assignment, account.uid));
  const env = {
    ...baseEnvironment(account),
    ...(leader && gangEnvironment(assignment, leader.host, leader.port)),
    ...Object.fromEntries(assignment.env.map(({ name, value }) => [name, value])),
    ...hookEnv,
  };
  return { assignment, pod, account, env, filed, hookEnv, rendezvous, outputFile };
}

function baseEnvironment({ name, home, shell }: Account): Environment {
  const env: Environment = { PATH: SYSTEM_PATH, HOME: home, USER: name, LOGNAME: name, SHELL: shell };
  for (const variable of INHERITED) {
    const value = process.env[variable];
    if (value) env[variable] = value;
  }
  // Python holds output back when it writes to a pipe, and loses it if the job is killed.
  return { ...env, PYTHONUNBUFFERED: "1" };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export interface Launched {
  readonly record: PodRecord;
  readonly child: ChildProcess;
}

export function launch(dir: string, prepared: Prepared, gpus: string[], settings: LaunchSettings): Launched {
  const { pod, account } = prepared;
  const needsDir = [...pod.initContainers, ...pod.containers].some(
    ({ workingDir }) => !isAbsolute(workingDir),
  );
  const scratch = needsDir && become(account).length > 0 ? createScratch(account) : undefined;
  try {
    mkdirSync(needsDir && !scratch ? join(dir, "work") : dir, { recursive: true, mode: 0o700 });
    return launchIn(dir, scratch, prepared, gpus, settings);
  } catch (error) {
    if (scratch) void removeScratch(scratch).catch(() => {});
    throw error;
  }
}

function launchIn(
  dir: string,
  scratch: Scratch | undefined,
  { assignment, pod, account, env, filed, hookEnv, rendezvous, outputFile }: Prepared,
  gpus: string[],
  settings: LaunchSettings,
): Launched {
  const { host, gpuEnv, segmentBytes } = settings;
  const tag = randomUUID();
  const fixed = { ...gpuEnv, CUDA_VISIBLE_DEVICES: gpus.join(","), [TAG_VARIABLE]: tag };
  const around: Surroundings = { defaults: env, filed, fixed, dir: scratch?.path ?? join(dir, "work") };
  const plan: Launch = {
    inits: pod.initContainers.map((container) => stepOf(pod, container, around)),
    mains: pod.containers.map((container) => stepOf(pod, container, around)),
    segmentBytes,
    user: become(account).length > 0 ? { uid: account.uid, become: become(account) } : undefined,
    outputFile,
  };
  const steps = [...plan.inits, ...plan.mains].map(({ name, argv, dir }) => ({
    name,
    program: argv[0] ?? "",
    dir,
  }));
  const addresses = addressesOf(assignment, host);
  const notes = notesOn(pod, around);
  const start = create(PodStartSchema, {
    notes,
    addresses,
    gpus,
    rendezvous,
    user: account.name,
    outputFile,
  });

  const { child, pid } = spawnShell(dir, tag);
  try {
    offerToOomKiller(pid);
    const cgroup = settings.cgroup && confine(settings.cgroup, basename(dir), pod, pid);
    const birth = processTable().info(pid)?.birth ?? "";
    const held = { hookEnv, cgroup, scratch };
    const record = { assignment, start, startMs: Date.now(), pid, birth, tag, steps, segmentBytes, ...held };
    writeRecord(dir, record);
    child.stdin?.write(wrapperScript(plan));
    return { record, child };
  } finally {
    child.stdin?.end();
  }
}

/** When the whole machine runs out of memory, the kernel is to take a job and not the agent. */
function offerToOomKiller(pid: number): void {
  try {
    writeFileSync(`/proc/${pid}/oom_score_adj`, JOB_OOM_SCORE);
  } catch {
    // Only Linux has it.
  }
}

/** The shell reads its program from a pipe, so no secret is in its arguments or on disk. */
function spawnShell(dir: string, tag: string): { child: ChildProcess; pid: number } {
  const child = spawn("/bin/sh", ["-s", "muster-pod", basename(dir)], {
    cwd: dir,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: toolPath(), [TAG_VARIABLE]: tag },
  });
  child.on("error", () => {});
  child.stdin?.on("error", () => {});
  if (child.pid === undefined)
    throw new Error("the node could not start /bin/sh: it may be out of processes or files");
  return { child, pid: child.pid };
}
