import { existsSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { exportedFrom } from "../run-payloads.js";
import { unixUser } from "./command.js";
import type { Layout, Shape } from "./layout.js";

/** The installed commands set it to their folder. */
export const BIN_VARIABLE = "MUSTER_SLURM_BIN";
export const INSTALLED_MARK = '// Written by "muster slurm install".';
const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin";

export type Variables = Record<string, string>;

export function isInstalled(path: string): boolean {
  return readFileSync(path, "latin1").includes(`\n${INSTALLED_MARK}\n`);
}

/** The installed commands' folder. `muster submit` knows it only if it is on the PATH. */
export function commandsDir(env: NodeJS.ProcessEnv): string | undefined {
  if (env[BIN_VARIABLE]) return env[BIN_VARIABLE];
  const dir = env.PATH?.split(delimiter).find((each) => existsSync(join(each, "srun")));
  return dir && isInstalled(join(dir, "srun")) ? resolve(dir) : undefined;
}

export function asVariables(values: Record<string, string | number | undefined>): Variables {
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]])),
  );
}

/** Inside a job, SLURM_* describe that job, and would mislead another. */
export function withoutOwnJob(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return env.SLURM_JOB_ID
    ? Object.fromEntries(Object.entries(env).filter(([name]) => !/^SLURMD?_/.test(name)))
    : env;
}

/** What `--export` chooses from `env`. */
export function exported(options: Options, env: NodeJS.ProcessEnv): Variables {
  const chosen = options.read("export", (text) => {
    const items = text.match(/(?:"[^"]*"|'[^']*'|[^,])+/g) ?? [];
    const named = items
      .filter((item) => !/^(ALL|NONE|NIL)$/i.test(item))
      .map((item) => {
        const [, name, value] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(item) ?? [];
        if (!name)
          throw invalid("", `${quoted(item)} is neither NAME nor NAME=VALUE; quote a value that has commas`);
        return [name, value?.replace(/^(["'])(.*)\1$/s, "$2") ?? env[name]];
      });
    // Without the commands' folder, the script could not call srun.
    const PATH = [commandsDir(env), SYSTEM_PATH].filter(Boolean).join(delimiter);
    const base = items.some((item) => /^ALL$/i.test(item)) ? exportedFrom(env, {}) : { PATH };
    return { ...base, ...asVariables(Object.fromEntries(named)) };
  });
  return chosen ?? exportedFrom(env, {});
}

/** Those that are known at submission. As in Slurm, some are set only if they were asked for. */
export function requestVariables(
  options: Options,
  shape: Shape,
  { pods, memoryVariables }: Layout,
): Variables {
  const tasks = (shape.tasks ?? shape.tasksPerNode) && pods.reduce((sum, pod) => sum + pod.tasks, 0);
  return asVariables({
    ...memoryVariables,
    SLURM_NTASKS: tasks,
    SLURM_NPROCS: tasks,
    SLURM_NTASKS_PER_NODE: shape.tasksPerNode,
    SLURM_CPUS_PER_TASK: shape.cpusPerTask,
    SLURM_CPUS_PER_GPU: options.text("cpus-per-gpu"),
    SLURM_GPUS: options.text("gpus"),
    SLURM_GPUS_PER_NODE: options.text("gpus-per-node"),
    SLURM_GPUS_PER_TASK: options.text("gpus-per-task"),
    SLURM_JOB_ACCOUNT: options.text("account"),
    SLURM_JOB_QOS: options.text("qos"),
    SLURM_JOB_USER: unixUser(),
    SLURM_CLUSTER_NAME: "muster",
    SLURM_SUBMIT_DIR: process.cwd(),
    SLURM_SUBMIT_HOST: hostname(),
  });
}
