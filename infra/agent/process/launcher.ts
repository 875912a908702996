import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { basename, isAbsolute, join } from "node:path";
import { containersOf, obstacleTo, runsInImages } from "../../../domain/capacity/obstacles.js";
import { DEFAULT_POD_LINGER_SECONDS } from "../../../domain/jobs/sessions.js";
import { build } from "../../../domain/wire/build.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { PodStartSchema, type Rendezvous, RendezvousSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Environment, PodHook } from "../executor.js";
import { gangEnvironment, inGang } from "../gang.js";
import {
  type Boxing,
  boxed,
  containerName,
  defaultsInside,
  gpusInside,
  isEngine,
  notesOnBoxes,
  type PodStep,
  prepareBoxing,
} from "../images/box.js";
import { commandOf } from "../images/command.js";
import { removalOf } from "../images/engine.js";
import type { Images } from "../images/images.js";
import { fenced } from "../images/mounts.js";
import { TAG_VARIABLE } from "../supervisor/processes.js";
import type { Launch } from "../supervisor/protocol.js";
import type { Account } from "./accounts.js";
import { createCgroup } from "./cgroups.js";
import type { Entrance } from "./entrance.js";
import type { Pinning } from "./fence.js";
import { type JobFiles, placedIn, SCRIPT_FILE } from "./job-files.js";
import { addressesOf, notesOn, type Surroundings, stepOf } from "./plan.js";
import { SYSTEM_PATH } from "./programs.js";
import type { PodRecord } from "./record.js";
import { type Accounts, become } from "./run-as.js";
import {
  createOutputFile,
  createScratch,
  type OutputFile,
  readEnvFiles,
  removeScratch,
  type Scratch,
  umaskOf,
  writerOf,
} from "./user-files.js";

/** All that a job gets of the agent's own environment. */
const INHERITED = ["PATH", "LANG", "LC_ALL", "TZ", "TMPDIR"];

export interface LaunchSettings {
  readonly host: string;
  readonly images: Images;
  readonly segmentBytes: number;
  readonly tagPrefix: string;
  readonly hooks: readonly PodHook[];
  readonly files: JobFiles | undefined;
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
  readonly outputFile: OutputFile | undefined;
  readonly errorFile: OutputFile | undefined;
  /** With the files that came with the job. */
  readonly scratch: Scratch | undefined;
  /** Set if its containers run in their images. */
  readonly boxing: Boxing | undefined;
  /** Only on rank 0. */
  readonly rendezvous: Rendezvous | undefined;
}

/** What is known of a pod even if its preparation fails. */
export interface Preparing {
  outputFile?: OutputFile;
  scratch?: Scratch;
}

export async function prepare(
  assignment: Assignment,
  settings: LaunchSettings,
  sofar: Preparing,
): Promise<Prepared> {
  if (!assignment.pod) throw new Error("its assignment holds no pod");
  const account = await settings.accountFor(assignment);
  const { images } = settings;
  if (containersOf(assignment.pod).some(({ image }) => image)) await images.settled;
  const runtime = runsInImages(assignment.pod, images.describe().images) ? images.runtime : undefined;
  sofar.scratch = await settings.files?.provide(assignment, account);
  if (runtime && become(account).length > 0) sofar.scratch = fenced(sofar.scratch ?? createScratch(account));
  const { scratch } = sofar;
  const pod = scratch?.isKept ? placedIn(scratch.path, assignment.pod) : assignment.pod;
  const placed = pod === assignment.pod ? assignment : { ...assignment, pod };
  const outputFile = await createOutputFile(placed, account);
  sofar.outputFile = outputFile;
  const { slurm } = assignment.spec ?? {};
  const errorFile = await createOutputFile(placed, account, slurm?.error ?? "");
  const obstacle = obstacleTo(pod, images.describe());
  if (obstacle) throw new Error(obstacle);
  const boxing = runtime && (await prepareBoxing(runtime, images.mounts, pod, account, scratch?.path));
  const filed = await readEnvFiles(pod, account);
  const leads = inGang(assignment) && assignment.rank === 0;
  const rendezvous = leads
    ? build(RendezvousSchema, { host: settings.host, port: await freePort() })
    : undefined;
  const leader = rendezvous ?? assignment.rendezvous;
  const hookEnv: Environment = {};
  for (const hook of settings.hooks) Object.assign(hookEnv, await hook.attach(assignment, account.uid));
  const env = {
    USER: account.name,
    LOGNAME: account.name,
    ...(!boxing && hostEnvironment(account)),
    // Python holds output back when it writes to a pipe, and loses it if the job is killed.
    PYTHONUNBUFFERED: "1",
    // These include what the submitter exported, where a RANK or MASTER_ADDR is that of some other gang.
    ...Object.fromEntries(assignment.env.map(({ name, value }) => [name, value])),
    ...(leader && !slurm && gangEnvironment(assignment, leader.host, leader.port)),
    ...(scratch && assignment.script.length > 0 && { MUSTER_SCRIPT: join(scratch.path, SCRIPT_FILE) }),
    ...(pod.deadlineSeconds > 0 && {
      MUSTER_DEADLINE: `${Math.floor(Date.now() / 1000) + pod.deadlineSeconds}`,
    }),
    ...hookEnv,
  };
  return {
    assignment,
    pod,
    account,
    env,
    filed,
    hookEnv,
    rendezvous,
    outputFile,
    errorFile,
    scratch,
    boxing,
  };
}

function hostEnvironment({ home, shell }: Account): Environment {
  const env: Environment = { PATH: SYSTEM_PATH, HOME: home, SHELL: shell };
  for (const variable of INHERITED) {
    const value = process.env[variable];
    if (value) env[variable] = value;
  }
  return env;
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** What a pod gets of the node's GPUs and CPUs. */
export interface Grant {
  /** As the pod's environment names them. */
  readonly gpus: string[];
  readonly deviceIds: string[];
  readonly env: Environment;
  readonly pinning: Pinning | undefined;
  /** The words that put a command behind the pod's fence. */
  fenceIn(cgroup: string | undefined): string[];
}

export interface Planned {
  readonly record: PodRecord;
  readonly launch: Launch;
}

/** What a supervisor needs to run the pod in `dir`. */
export function planLaunch(dir: string, prepared: Prepared, grant: Grant, settings: LaunchSettings): Planned {
  const { pod, account } = prepared;
  const needsDir = !!prepared.boxing || containersOf(pod).some(({ workingDir }) => !isAbsolute(workingDir));
  const scratch =
    prepared.scratch ?? (needsDir && become(account).length > 0 ? createScratch(account) : undefined);
  try {
    const { record, launch } = planIn(dir, scratch, prepared, grant, settings);
    return { record, launch: { needsWorkDir: needsDir && !scratch, ...launch } };
  } catch (error) {
    if (scratch) void removeScratch(scratch).catch(() => {});
    throw error;
  }
}

function planIn(
  dir: string,
  scratch: Scratch | undefined,
  { assignment, pod, account, env, filed, hookEnv, rendezvous, outputFile, errorFile, boxing }: Prepared,
  grant: Grant,
  settings: LaunchSettings,
): { record: PodRecord; launch: Omit<Launch, "needsWorkDir"> } {
  const { host, segmentBytes } = settings;
  const { gpus, deviceIds, pinning } = grant;
  const engine = boxing && isEngine(boxing.runtime) ? boxing.runtime : undefined;
  const tag = settings.tagPrefix + randomUUID();
  const fixed = {
    [TAG_VARIABLE]: tag,
    ...grant.env,
    ...(assignment.spec?.slurm && gpus.length > 0 && { SLURM_JOB_GPUS: gpus.join() }),
    ...(engine && { CUDA_VISIBLE_DEVICES: gpusInside(engine, gpus).join(",") }),
  };
  const place = { assignment, account, gpus, tag, podDir: dir, dir: scratch?.path ?? join(dir, "work") };
  const defaults = boxing ? defaultsInside(boxing, env, account, place.dir) : env;
  const around: Surroundings = { defaults, filed, fixed, dir: place.dir };
  const all = containersOf(pod).map((container, index): PodStep => {
    const step = stepOf(pod, container, around);
    return boxing ? boxed(step, container, index, boxing, place) : step;
  });
  // An engine makes cgroups and a fence of its own.
  const cgroup = engine ? undefined : settings.cgroup && createCgroup(settings.cgroup, basename(dir), pod);
  const fence = engine ? [] : grant.fenceIn(cgroup);
  const [firstMain, umask] = [pod.initContainers.length, umaskOf(pod)];
  const commands = all.map((step, index) => {
    const input = index === firstMain ? pod.interactive : undefined;
    return commandOf(step, { account, fence, umask, stdin: !!input, terminal: !!input?.terminal });
  });
  const launch = {
    inits: commands.slice(0, firstMain),
    mains: commands.slice(firstMain),
    failFast: pod.failFast,
    uid: become(account).length > 0 ? account.uid : undefined,
    outputFile: outputFile && { path: outputFile.path, writer: writerOf(outputFile) },
    errorFile: errorFile && { path: errorFile.path, writer: writerOf(errorFile) },
    joinsStreams: outputFile?.isBatch && !errorFile,
    attached: assignment.attached,
    interactive: pod.interactive && {
      terminal: pod.interactive.terminal,
      lingerMs: 1000 * (pod.interactive.lingerSeconds || DEFAULT_POD_LINGER_SECONDS),
    },
    entrances: all
      .slice(firstMain)
      .map(({ name, env, dir, box }): Entrance => ({ name, env, dir, box, account, fence, umask })),
  };
  const steps = all.map(({ name, argv, dir, box }) => ({
    name,
    program: argv[0] ?? "",
    dir: dir || place.dir,
    image: box?.image,
  }));
  const start = build(PodStartSchema, {
    notes: [
      ...notesOn(pod, around, !boxing),
      ...(boxing ? notesOnBoxes(boxing) : []),
      ...(scratch?.isKept ? [`its copy of the directory is ${scratch.path}`] : []),
    ],
    addresses: addressesOf(assignment, host),
    gpus,
    rendezvous,
    user: account.name,
    outputFile: outputFile?.path,
  });
  const removals = engine && all.map((_, index) => removalOf(engine, containerName(tag, index)));
  const held = {
    deviceIds,
    pinning: engine ? undefined : pinning,
    hookEnv,
    cgroup,
    removals,
    scratch,
    outputFile: errorFile ?? outputFile,
  };
  return { launch, record: { assignment, start, startMs: Date.now(), tag, steps, segmentBytes, ...held } };
}
