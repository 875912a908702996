import { Option } from "@commander-js/extra-typings";
import { type Job, SubmitJobsResponseSchema } from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { submitJobs } from "../../infra/client/jobs.js";
import { shellWord } from "../../infra/support/words.js";
import { heartbeatTimeout, registerTimeout, shutdownTimeout } from "../coordinators/timeouts.js";
import { Misuse } from "../support/failure.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import {
  collect,
  collectList,
  collectPairs,
  collectQuantities,
  parseCount,
  parseDuration,
  parseMemory,
  parseName,
  parseNumber,
  parseQuantityText,
  refuse,
  wholeNumber,
} from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";
import { idsOf, locatedBy, tellSubmitted } from "../support/submit-work.js";
import { warn, warnAboutWork } from "../support/warnings.js";
import { collectAfter, resolveAfter } from "./after.js";
import { parseArray } from "./array.js";
import { warnOfUnknownNodes } from "./exclude.js";
import { dryRun } from "./explanation.js";
import { conclude, followJobs, tellCauses } from "./follow.js";
import { attachTo, makeInteractive } from "./interactive.js";
import { parseNotify } from "./notify.js";
import { payloadsFor, sendPayloads } from "./run-payloads.js";
import { jobsOf } from "./run-spec.js";
import { allOption, ownerOption } from "./selector.js";
import { refuseDirectives } from "./slurm/detect.js";
import { warnIfJobStuck } from "./stuck.js";
import { collectToleration } from "./toleration.js";
import { parseWarning } from "./warning.js";

const INTERRUPTED = 130;
const MAX_RANKS = 4096;
/** Input cannot be played again. */
const REPEATING = ["array", "retries", "resume"];

function collectEnv(text: string, earlier?: Record<string, string>): Record<string, string> {
  if (text.includes("=")) return collectPairs(text, earlier);
  return { ...earlier, [text]: process.env[text] ?? refuse("it is not set here: write NAME=VALUE") };
}

function parseGrace(text: string): number {
  return /^0+s?$/.test(text) ? 0 : parseDuration(text);
}

const FLAGS = new Map([
  ["requests", "resource"],
  ["outputPath", "output"],
  ["envFiles", "env-file"],
  ["deadlineSeconds", "time"],
  ["graceSeconds", "grace"],
  ["workingDir", "workdir"],
  ["labels", "label"],
  ["warning", "warn"],
  ["resumes", "resume"],
]);

/** Where the field lies in the request means nothing to someone who typed flags. */
function flagOf(path: string): string {
  const [, field = ""] =
    /^jobs\.(?:spec\.)?(?:pods\.)?(?:containers\.)?(\w+)/.exec(path.replace(/\[\d+\]/g, "")) ?? [];
  if (field === "spec") return "the job";
  if (field === "" || field === "command") return "the command";
  return `--${FLAGS.get(field) ?? field.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function exitCodeOf(jobs: readonly Job[]): number {
  const outcome = conclude(jobs);
  return (outcome !== 0 && jobs.length === 1 && jobs[0]?.exitCode) || outcome;
}

async function attach(
  connection: Connection,
  selector: { jobIds: string[]; jobSet?: string },
  options: { json?: true; quiet?: true },
) {
  const [{ json, quiet }, { jobIds, jobSet }] = [options, selector];
  const several = jobIds.length !== 1;
  const detach = new AbortController();
  void untilSignal(["SIGINT"]).then(() => detach.abort());
  const output = several ? "labelled" : "plain";
  const jobs = await followJobs(connection, selector, {
    progress: !quiet,
    attached: true,
    quiet,
    output,
    json,
    signal: detach.signal,
  });
  if (quiet) tellCauses(jobs);
  if (!detach.signal.aborted) return exitCodeOf(jobs);
  const what = several ? "jobs go" : "job goes";
  const named = several ? `--job-set ${shellWord(jobSet ?? "")}` : jobIds[0];
  note(`Detached. The ${what} on: see "muster logs -f ${named}" and "muster cancel ${named}".`);
  return INTERRUPTED;
}

const described = clientCommand("run")
  .description(
    "Run a command as a job, show its output, and exit with its exit code. Ctrl-C detaches and leaves it " +
      "running. The job gets this directory, PATH and virtual environment, unless it has an image.",
  )
  .usage("[options] -- <command...>")
  .argument("[command...]", "the program and its arguments (default with --image: its entry point)")
  .passThroughOptions()
  .option("-d, --detach", "print the job's id and return at once")
  .option("--quiet", "print only the job's output")
  .option("--dry-run", "store nothing; say where it would run, or why not")
  .optionsGroup("The job:")
  .option("-n, --name <name>", "its name in listings (default: the program or script)", parseName)
  .option("-q, --queue <name>", 'its queue (default: "default")', parseName)
  .option("-s, --job-set <name>", 'its job set (default: "default", or a new one for an array)', parseName)
  .option("-p, --priority <number>", "its place among your own jobs; lower goes first", parseNumber)
  .option("--priority-class <name>", 'its class: see "muster priority-class list"', parseName)
  .option("--label <key=value>", "a label; repeat for more", collectPairs)
  .option("--image <image>", "a container image to run the command in", parseName)
  .option("--sync", "send this directory, less what git ignores; each run gets a copy")
  .option("--workdir <dir>", "its working directory (default: this one)", parseName)
  .option("-e, --env <name[=value]>", "a variable; its value is kept out of the log", collectEnv)
  .option("--export", "send your whole environment, less Muster's own variables")
  .option("--env-file <path>", "NAME=VALUE lines, read on the node", collect)
  .option("-o, --output <path>", "also append its output to this file; %j is its id, %a its index", parseName)
  .option("--notify <when>", "send word on any of start,end,fail; once for a whole array", parseNotify)
  .optionsGroup("Time limits, checkpoints and further runs:")
  .option("-t, --time <duration>", "stop it after this long, such as 90m or 2d", parseDuration)
  .option(
    "--grace <duration>",
    "the time from SIGTERM to SIGKILL when it is stopped, at most 1h (default: 10s)",
    parseGrace,
  )
  .option("--warn <signal@duration>", "a signal before the time limit, such as USR1@5m", parseWarning)
  .option("--resume <count>", "run it again after its time limit or warning, this many times", parseCount)
  .option("--retries <count>", "run it again this many times if it fails", parseCount)
  .option("--requeue", "also start it again when its node is silent, although it may still run there")
  .option("--no-requeue", "never queue it again after preemption or the loss of its node")
  .optionsGroup("Input:")
  .addOption(
    new Option("--stdin", "send it standard input; Ctrl-C then cancels it").conflicts([
      ...REPEATING,
      "detach",
    ]),
  )
  .addOption(
    new Option("--pty", 'give it a terminal; "~." at the start of a line detaches').conflicts([
      ...REPEATING,
      "gang",
    ]),
  )
  .option(
    "--linger <duration>",
    "stop it when nobody has been attached for this long (default: 30m)",
    parseDuration,
  )
  .optionsGroup("Gangs, sweeps and pipelines:")
  .option("--gang <ranks>", "this many ranks, started together or not at all", wholeNumber(1, MAX_RANKS))
  .option("--spread", "at most one rank on each node")
  .option("--array <indexes>", "a job for each MUSTER_INDEX; 0-199%20 runs 20 at once", parseArray)
  .option("--after <job|set>", "start once these have succeeded; repeat for more", collectAfter)
  .option("--after-any <job|set>", "start once these have ended, however", collectAfter)
  .option("--after-failure <job|set>", "start once each has ended without success", collectAfter)
  .addOption(ownerOption("a job set there means this user's jobs, in place of your own"))
  .addOption(allOption("a job set there means everyone's jobs"))
  .optionsGroup("JAX:")
  .option("--jax", "coordinate the ranks, so that jax.distributed.initialize() needs no arguments")
  .addOption(heartbeatTimeout)
  .addOption(registerTimeout)
  .addOption(shutdownTimeout)
  .optionsGroup("What each rank needs:")
  .option("--cpu <quantity>", "CPUs, such as 4 or 500m", parseQuantityText, "1")
  .option("--memory <quantity>", "memory, with a unit, such as 16Gi", parseMemory)
  .option("--gpus <count>", "GPUs", parseCount)
  .option("--resource <name=quantity>", "any other resource; repeat for more", collectQuantities)
  .option("--cluster <name>", "run only in this cluster", parseName)
  .option("--reservation <name>", "run inside this reservation, in its queue", parseName)
  .option("--exclude <nodes>", "never run on these nodes", collectList)
  .option("--selector <key=value>", "run only on nodes with this label; repeat for more", collectPairs)
  .option(
    "--toleration <key[=value][:effect]>",
    "also run on nodes with this taint; repeat for more",
    collectToleration,
  )
  .addHelpText(
    "after",
    examples([
      "muster run -- python train.py --lr 0.01",
      "muster run --gpus 2 --memory 32Gi --time 12h --detach -- ./train.sh",
      "muster run --time 4h --warn USR1@5m --grace 2m --resume 10 -- python train.py",
      "muster run --gang 4 --gpus 8 --spread --retries 2 --jax -- python train.py",
      "muster run --array 0-199%20 --job-set sweep --detach -- python trial.py",
      "muster run --sync --export -- python train.py",
      "muster run --after sweep -- python summarise.py",
    ]),
  );

export type RunFlags = ReturnType<typeof described.opts>;

export function run(words: string[], options: RunFlags): Promise<void> {
  return withConnection(options, async (connection) => {
    if (words.length === 0 && !options.image) throw new Misuse("missing required argument 'command'");
    await refuseDirectives(words);
    const dependencies = await resolveAfter(connection, options);
    const payloads = await payloadsFor(options);
    const jobs = jobsOf(
      words,
      { ...options, dependencies, payloads: payloads.map(({ ref }) => ref) },
      { cwd: process.cwd(), umask: process.umask(), env: process.env },
    );
    makeInteractive(jobs[0], options);
    warnAboutWork({ jobs });
    if (options.exclude) await warnOfUnknownNodes(connection, options.exclude);
    const title = (first: number, last: number): string => {
      const indexes = options.array?.indexes;
      if (!indexes) return "The job";
      return first === last ? `Index ${indexes[first]}` : `Indexes ${indexes[first]} to ${indexes[last]}`;
    };
    if (options.dryRun) return dryRun(connection, { jobs }, options, title).catch(locatedBy(flagOf));
    await sendPayloads(connection, payloads, options);
    const response = await submitJobs(connection, { jobs }).catch(locatedBy(flagOf));
    const jobIds = idsOf(response);
    const jobSet = options.array && jobs[0]?.jobSet;
    if (response.warning) warn([response.warning]);
    if (!options.quiet) tellSubmitted(response, jobSet);
    // A set of its own is cheaper to watch than thousands of ids.
    const selector = { jobIds: jobSet && !options.jobSet ? [] : jobIds, jobSet };
    if (options.detach) {
      show(options, SubmitJobsResponseSchema, response, () => jobIds);
      await warnIfJobStuck(connection, jobIds[0] ?? "");
    } else if (options.pty || options.stdin)
      process.exitCode = await attachTo(connection, jobIds[0] ?? "", options);
    else process.exitCode = await attach(connection, selector, options);
  });
}

export const command = described.action(run);
