import { timestampMs } from "@bufbuild/protobuf/wkt";
import { arrayNumberOf } from "../../../domain/jobs/slurm.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { formsOf } from "../../../infra/formats/slurm/options.js";
import { clockText, memoryText } from "../../../infra/formats/slurm/values.js";
import { type Field, formatOf, orderOf, printTable } from "./columns.js";
import { runCommand } from "./command.js";
import { filterOf, jobsOf, ownersIn } from "./filters.js";
import { distinct, findJobs, isArrayTask, type Row, rowsOf, Users } from "./find.js";
import {
  amountsOf,
  cpusOf,
  endOf,
  fileOf,
  leastMemoryOf,
  limitText,
  MIN_JOB_AGE_SECONDS,
  NO_WAITS,
  nodeListOf,
  nodesOf,
  reasonOf,
  restartsOf,
  runOf,
  STATE_CODES,
  secondsOf,
  stateOf,
  tasksOf,
  timeText,
  tresOf,
  type Waits,
  waitsOf,
} from "./job-fields.js";

const DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %R";

type Line = Row & { readonly users: Users; readonly waits: Waits };

const FIELDS: readonly Field<Line>[] = [
  ["i", "jobarrayid", "JOBID", ({ id }) => id],
  ["A", "jobid", "JOBID", ({ job }) => job.number],
  ["F", "arrayjobid", "ARRAY_JOB_ID", ({ job }) => (isArrayTask(job) ? arrayNumberOf(job) : job.number)],
  ["K", "arraytaskid", "ARRAY_TASK_ID", ({ indexes }) => indexes || "N/A"],
  ["j", "name", "NAME", ({ job }) => job.name],
  ["u", "username", "USER", ({ job, users }) => users.nameOf(job.owner)],
  ["a", "account", "ACCOUNT", ({ job }) => job.slurm?.account || "(null)"],
  ["P", "partition", "PARTITION", ({ job }) => job.queue],
  ["t", "statecompact", "ST", ({ job }) => STATE_CODES[stateOf(job)] ?? "RV"],
  ["T", "state", "STATE", ({ job }) => stateOf(job)],
  ["M", "timeused", "TIME", ({ job }) => clockText(secondsOf(runOf(job)), true)],
  ["l", "timelimit", "TIME_LIMIT", ({ job }) => limitText(job, true)],
  [
    "L",
    "timeleft",
    "TIME_LEFT",
    ({ job }) =>
      job.timeLimitSeconds
        ? clockText(Math.max(0, job.timeLimitSeconds - secondsOf(runOf(job))), true)
        : "UNLIMITED",
  ],
  ["V", "submittime", "SUBMIT_TIME", ({ job }) => timeText(job.submitTime)],
  [
    "S",
    "starttime",
    "START_TIME",
    ({ job, waits }) => timeText(runOf(job)?.startTime ?? waits.startTimes[job.id], "N/A"),
  ],
  ["e", "endtime", "END_TIME", ({ job }) => timeText(endOf(job), "N/A")],
  ["m", "minmemory", "MIN_MEMORY", ({ job }) => memoryText(leastMemoryOf(job))],
  ["D", "numnodes", "NODES", ({ job }) => nodesOf(job).length || job.podCount],
  ["C", "numcpus", "CPUS", ({ job }) => cpusOf(job)],
  ["c", "mincpus", "MIN_CPUS", ({ job }) => amountsOf(job.requests).cpus],
  [
    "b",
    "tres-per-node gres",
    "TRES_PER_NODE",
    ({ job }) => (job.gpus ? `gres:gpu:${amountsOf(job.requests).gpus}` : "N/A"),
  ],
  ["y", "nice", "NICE", ({ job }) => job.priority],
  // In Slurm, the higher goes first.
  ["Q", "prioritylong", "PRIORITY", ({ job }) => -job.priority],
  ["p", "priority", "PRIORITY", ({ job }) => -job.priority],
  ["N", "nodelist", "NODELIST", ({ job }) => nodeListOf(job)],
  ["B", "batchhost", "EXEC_HOST", ({ job }) => nodesOf(job)[0] ?? "n/a"],
  ["r", "reason", "REASON", ({ job, waits }) => reasonOf(job, waits)],
  ["R", "reasonlist", "NODELIST(REASON)", ({ job, waits }) => nodeListOf(job) || `(${reasonOf(job, waits)})`],
  ["k", "comment", "COMMENT", ({ job }) => job.slurm?.comment || "(null)"],
  ["Z", "workdir", "WORK_DIR", ({ job }) => job.slurm?.workingDir ?? ""],
  ["", "numtasks", "TASKS", ({ job }) => tasksOf(job)],
  ["", "tres-alloc tres", "TRES_ALLOC", ({ job }) => tresOf(job)],
  ["", "restartcnt", "RESTART_COUNT", ({ job }) => restartsOf(job)],
  ["", "stdout", "STDOUT", ({ job }) => fileOf(job, "output")],
  ["", "stderr", "STDERR", ({ job }) => fileOf(job, "error")],
];

const forms =
  formsOf(`jobs,job,j= user,users,u= me name,n= state,states,t= partition,partitions,p= account,accounts,A=
  nodelist,nodes,w= noheader,h array,r format,o= Format,O= long,l start sort,S= all,a noconvert`);

void runCommand({ name: "squeue", usage: "[OPTIONS]", forms }, async ({ options, words, connection }) => {
  const chosen = options.has("start")
    ? START
    : options.has("long")
      ? LONG
      : process.env.SQUEUE_FORMAT || DEFAULT;
  const format = formatOf(FIELDS, options, chosen);
  const order = options.read("sort", (text) => orderOf(FIELDS, text));
  const names = options.list("jobs") ?? words[0]?.split(",");
  const showsEnded = options
    .list("state")
    ?.some((state) => !/^(PD|PENDING|R|RUNNING|CG|COMPLETING)$/i.test(state));
  const sinceMs = showsEnded ? Date.now() - 1000 * MIN_JOB_AGE_SECONDS : undefined;
  const users = await Users.of(connection());
  const found = names
    ? distinct(await findJobs(connection(), names))
    : await jobsOf(connection(), ownersIn(options, users), sinceMs);
  if (names?.length === 1 && found.length === 0) throw new Error("Invalid job id specified");
  const jobs = found
    .filter(filterOf(options, users))
    .filter(({ endTime }) => !endTime || (showsEnded && (names || timestampMs(endTime) >= (sinceMs ?? 0))))
    .filter(({ state }) => state === JobState.QUEUED || !options.has("start"));
  const rows = rowsOf(jobs, !options.has("array"));
  const needsWaits = format.columns.some(({ field: [letter] }) => /[rRS]/.test(letter));
  const waits = needsWaits
    ? await waitsOf(
        connection(),
        rows.map(({ job }) => job),
      )
    : NO_WAITS;
  const lines = rows.map((row) => ({ ...row, users, waits }));
  printTable(format, order ? lines.sort(order) : lines, options);
  return 0;
});
