// The options of sbatch, srun and salloc. Each is honoured, or harmless and noted, or refused.
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { invalid, quoted } from "../../../domain/refusal.js";
import { formsOf, type Given, type OptionForm, type Options } from "../../../infra/formats/slurm/options.js";

const SHARED = `job-name,J= partition,p= time,t= chdir,workdir,D= nodes,N= ntasks,n= ntasks-per-node,tasks-per-node=
  cpus-per-task,c= cpus-per-gpu= mem= mem-per-cpu= mem-per-gpu= exclusive? gres= gpus,G= gpus-per-node= gpus-per-task=
  nodelist,w= exclude,x= constraint,C= reservation= dependency,d= kill-on-invalid-dep= signal= account,A= qos,q=
  comment= nice? mail-type= mail-user= quiet,Q export= hold,H begin,b=`;
const FILES = "output,o= error,e= open-mode=";

interface Unused {
  readonly forms: readonly OptionForm[];
  readonly why: string;
  /** Values that ask for what Muster does anyway. */
  readonly unless?: RegExp;
}

const unused = (forms: string, why: string, unless?: RegExp): Unused => ({
  forms: formsOf(forms),
  why,
  unless,
});

const NOTED = [
  unused("wckey= profile= acctg-freq=", "Muster accounts by queue and owner", /^(submitit|none)$/),
  unused(
    "cpu-bind,cpu_bind= mem-bind= hint= threads-per-core= ntasks-per-core= ntasks-per-socket= gres-flags= accel-bind= cpu-freq= gpu-freq=",
    "Muster binds no task to cores or sockets",
    /^(q|quiet|none|no)$/,
  ),
  unused("time-min=", "a job always gets all of its --time"),
  unused(
    "oversubscribe,s no-kill,k? use-min-nodes wait-all-nodes= prefer= get-user-env? propagate?",
    "Muster has no such setting",
  ),
];

const REFUSED = [
  unused("deadline= immediate,I?", "Muster lets a job wait until it can start; use --time, and scancel"),
  unused(
    "clusters,M= cluster-constraint=",
    "set MUSTER_ADDRESS to choose a cell, or use --constraint",
    /^(all|muster)$/,
  ),
  unused(
    "licenses,L= tmp= tres-per-task= bb= bbf=",
    "ask for a resource that agents declare, with --gres=NAME:COUNT",
  ),
  unused(
    "mincpus= sockets-per-node= cores-per-socket= extra-node-info,B= core-spec,S= overcommit,O",
    "use --ntasks-per-node and --cpus-per-task",
  ),
  unused("ntasks-per-gpu= gpus-per-socket=", "use --gpus-per-task or --gpus-per-node"),
  unused("gpu-bind=", "use --gpus-per-task to give each task its own GPUs", /^(verbose,)?none$/),
  unused("distribution,m=", "tasks are ranked node by node, as with block", /^(block|\*)(:|$)/),
  unused(
    "switches= contiguous spread-job network= nodefile,F= relative,r=",
    "use --nodelist or --constraint",
  ),
  unused("mpi=", "Muster has no PMI; start MPI's ranks with its own launcher, or write --mpi=none", /^none$/),
  unused(
    "multi-prog het-group= task-prolog= task-epilog= prolog= epilog= bcast?",
    "do that in a script that reads SLURM_PROCID",
  ),
  unused(
    "container= container-image= container-mounts= container-workdir= container-name=",
    'use "muster run --image", or start the container in the script',
  ),
  unused("priority=", "use --nice, or --qos with the name of a priority class"),
  unused("uid= gid=", "a job runs as its owner; use that user's token"),
  unused("export-file=", "use --export"),
  unused("input,i=", "redirect standard input in the shell", /^(all|\/dev\/null)$/),
];

const withShared = (own: string): OptionForm[] => [
  ...formsOf(`${own} ${SHARED}`),
  ...[...NOTED, ...REFUSED].flatMap(({ forms }) => forms),
];

export const SBATCH_FORMS = withShared(
  `${FILES} wrap= parsable wait,W array,a= requeue no-requeue test-only ignore-pbs`,
);
export const SRUN_FORMS = withShared(
  `${FILES} jobid= label,l unbuffered,u kill-on-bad-exit,K? wait,W= pty exact overlap whole preserve-env,E`,
);
export const SALLOC_FORMS = withShared("");

const VARIABLE = /\$(?:\w+|\{[^}]*\}|\([^)]*\))/;

/** No shell expands a directive, or the `~` of `--output=~/x`. A folder of such a name is never made. */
function notesOnUnexpanded(options: Options): string[] {
  return ["chdir", "output", "error", "job-name", "export", "mail-user"].flatMap((name) => {
    const { value = "", where = "" } = options.last(name) ?? {};
    const isPath = /^(chdir|output|error)$/.test(name);
    if (!isPath && !where.includes(": ")) return [];
    const [word] = (isPath ? /^~[^/]*(?=\/|$)/.exec(value) : null) ?? VARIABLE.exec(value) ?? [];
    if (!word) return [];
    const problem = `${quoted(word)} is not expanded here: write it out${isPath ? ", or use a pattern such as %u or %j" : ""}`;
    const folder = name === "chdir" ? value : dirname(value);
    const base = (name !== "chdir" && options.text("chdir")) || ".";
    if (isPath && folder.includes(word) && !existsSync(resolve(base, folder))) throw invalid(where, problem);
    return `${where}: ${problem}`;
  });
}

/** Throws for an option that cannot be honoured. Gives a note for each that changes nothing. */
export function notesOn(options: Options): string[] {
  const among = (table: readonly Unused[]): (Given & Unused)[] =>
    table.flatMap((entry) =>
      entry.forms.flatMap(({ name }) => {
        const given = options.last(name);
        return given && !entry.unless?.test(given.value) ? { ...given, ...entry } : [];
      }),
    );
  const [refused] = among(REFUSED);
  if (refused) throw invalid(refused.where, `is not supported: ${refused.why}`);
  return [
    ...among(NOTED).map(({ where, why }) => `${where} has no effect: ${why}`),
    ...notesOnUnexpanded(options),
  ];
}

const VARIABLES = `ACCOUNT ARRAY_INX=array CONSTRAINT CPUS_PER_GPU ERROR EXCLUSIVE EXPORT GPUS GPUS_PER_NODE GPUS_PER_TASK
  GRES JOB_NAME MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE=mem NO_REQUEUE OPEN_MODE OUTPUT PARTITION QOS REQUEUE RESERVATION
  SIGNAL TIMELIMIT=time WAIT`;

/** The options in variables such as SBATCH_PARTITION. */
export function givenByVariables(prefix: string, env: NodeJS.ProcessEnv = process.env): Given[] {
  return VARIABLES.split(/\s+/).flatMap((entry) => {
    const [suffix = "", name = suffix.toLowerCase().replaceAll("_", "-")] = entry.split("=");
    const [where, value] = [`${prefix}_${suffix}`, env[`${prefix}_${suffix}`]];
    return value ? { name, value: name === "exclusive" ? "" : value, where } : [];
  });
}
