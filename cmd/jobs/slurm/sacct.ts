import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { foldHosts } from "../../../domain/jobs/host-list.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { formsOf, type Options } from "../../../infra/formats/slurm/options.js";
import { clockText, memoryText, parseMoment } from "../../../infra/formats/slurm/values.js";
import { oneLine } from "../../../infra/support/words.js";
import { fitted, printLines } from "./columns.js";
import { runCommand } from "./command.js";
import { filterOf, jobsOf, ownersIn } from "./filters.js";
import { distinct, findJobs, type Row, rowsOf, Users } from "./find.js";
import {
  cpusOf,
  exitOf,
  limitText,
  memoryOf,
  NO_WAITS,
  nodesOf,
  reasonOf,
  runOf,
  secondsOf,
  stateOf,
  tasksOf,
  timeText,
  tresOf,
} from "./job-fields.js";

const DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";

/** A job, its script or one of its steps. */
interface Line {
  readonly job: Job;
  readonly id: string;
  /** Such as `.batch`; empty for the job. */
  readonly part: string;
  readonly name: string;
  readonly user: string;
  readonly state: string;
  readonly exitCode: number | undefined;
  readonly nodes: readonly string[];
  readonly tasks: number;
  readonly startTime: Timestamp | undefined;
  readonly endTime: Timestamp | undefined;
}

function linesOf({ id, job }: Row, users: Users): Line[] {
  const run = runOf(job);
  const whole = {
    ...{ job, id, part: "", name: job.name, user: users.nameOf(job.owner), exitCode: job.exitCode },
    ...{ state: stateOf(job).replace("COMPLETING", "RUNNING"), nodes: nodesOf(job), tasks: tasksOf(job) },
    ...{ startTime: run?.startTime, endTime: job.endTime },
  };
  if (!run) return [whole];
  const batch = {
    ...whole,
    part: ".batch",
    name: "batch",
    user: "",
    nodes: whole.nodes.slice(0, 1),
    tasks: 1,
  };
  const steps = run.steps.map(
    ({ id: step, name, pods, tasks, exitCode, startTime, endTime = run.endTime }): Line => {
      const open = run.endTime ? "CANCELLED" : "RUNNING";
      const state = exitCode === undefined ? open : exitCode === 0 ? "COMPLETED" : "FAILED";
      const nodes = pods.map((pod) => run.pods[pod]?.node?.name ?? "");
      return { ...batch, part: `.${step}`, name, state, exitCode, nodes, tasks, startTime, endTime };
    },
  );
  return [whole, ...(job.slurm?.output ? [batch] : []), ...steps];
}

/** Muster measures each node's share of a job, so the script's row has the largest, steps and all. */
function peakOf({ job, part }: Line): string {
  const bytes = Math.max(
    0,
    ...(runOf(job)?.pods.map(({ exit }) => Number(exit?.peakMemoryBytes ?? 0)) ?? []),
  );
  return part === ".batch" && bytes > 0 ? `${Math.ceil(bytes / 1024)}K` : "";
}

function cpusIn({ job, part, tasks }: Line): number {
  return /\d/.test(part) ? tasks * (job.slurm?.cpusPerTask ?? 1) : cpusOf(job);
}

type Field = readonly [names: string, width: number, textOf: (line: Line) => string | number];
const ofJob =
  (textOf: (job: Job) => string | number) =>
  ({ job, part }: Line) =>
    part ? "" : textOf(job);

/** A negative width aligns left. */
const FIELDS: readonly Field[] = [
  ["JobID", -12, ({ id, part }) => id + part],
  ["JobIDRaw", -12, ({ job, part }) => job.number + part],
  ["JobName", 10, ({ name }) => name],
  ["Partition", 10, ofJob(({ queue }) => queue)],
  ["Account", 10, ({ job }) => job.slurm?.account ?? ""],
  ["User", 9, ({ user }) => user],
  ["Cluster", 10, () => "muster"],
  ["State", 10, ({ state }) => state],
  ["ExitCode", 8, ({ exitCode }) => exitOf(exitCode).text],
  ["Reason", 22, ofJob((job) => (job.endTime ? reasonOf(job, NO_WAITS) : "None"))],
  ["Elapsed", 10, (line) => clockText(secondsOf(line))],
  ["ElapsedRaw", 10, secondsOf],
  ["Timelimit", 10, ofJob(limitText)],
  ["TimelimitRaw", 10, ofJob(({ timeLimitSeconds }) => Math.ceil(timeLimitSeconds / 60) || "UNLIMITED")],
  ["Submit", 19, ({ job }) => timeText(job.submitTime)],
  ["Start", 19, ({ startTime }) => timeText(startTime)],
  ["End", 19, ({ endTime }) => timeText(endTime)],
  ["NodeList", 15, ({ nodes }) => foldHosts(nodes) || "None assigned"],
  ["NNodes AllocNodes ReqNodes", 8, ({ nodes, job }) => nodes.length || job.podCount],
  ["NTasks", 8, ({ tasks }) => tasks],
  ["AllocCPUS NCPUS ReqCPUS", 10, cpusIn],
  ["CPUTime", 10, (line) => clockText(secondsOf(line) * cpusIn(line))],
  ["CPUTimeRAW", 10, (line) => secondsOf(line) * cpusIn(line)],
  ["ReqMem", 10, ofJob((job) => memoryText(memoryOf(job)))],
  ["AllocTRES ReqTRES", 10, ofJob(tresOf)],
  ["MaxRSS", 10, peakOf],
  ["WorkDir", 20, ofJob(({ slurm }) => slurm?.workingDir ?? "")],
  ["Comment", 14, ofJob(({ slurm }) => slurm?.comment ?? "")],
  // Muster does not measure these. As in Slurm without a gathering plugin, they are blank.
  ["MaxVMSize AveVMSize AveRSS AveCPU MinCPU TotalCPU UserCPU SystemCPU", 10, () => ""],
  ["MaxDiskRead MaxDiskWrite AveDiskRead AveDiskWrite QOS", 10, () => ""],
];

function columnOf(item: string): Field {
  const [, asked = "", width] = /^(.*?)(?:%(-?\d{1,4}))?$/s.exec(item) ?? [];
  const named = FIELDS.flatMap(([names, ...rest]) => names.split(" ").map((name): Field => [name, ...rest]));
  const field =
    named.find(([name]) => name.toLowerCase() === asked.toLowerCase()) ??
    named.find(([name]) => name.toLowerCase().startsWith(asked.toLowerCase()));
  if (!field)
    throw invalid(
      "--format",
      `there is no field ${quoted(asked)}: use ${named.map(([name]) => name).join(", ")}`,
    );
  return [field[0], width ? Number(width) : field[1], field[2]];
}

function tableOf(columns: readonly Field[], lines: readonly Line[], options: Options): string[] {
  const style = options.last("parsable", "parsable2")?.name;
  const delimiter = style ? (options.text("delimiter") ?? "|") : " ";
  const cell = (text: string, width: number): string => {
    const room = Math.abs(width);
    return style
      ? text
      : fitted(room > 0 && text.length > room ? `${text.slice(0, room - 1)}+` : text, room, width > 0);
  };
  const row = (textOf: (column: Field) => string | number): string =>
    columns.map((column) => cell(oneLine(String(textOf(column))), column[1])).join(delimiter) +
    (style === "parsable2" ? "" : delimiter);
  const heading = [
    row(([name]) => name),
    ...(style ? [] : [row(([, width]) => "-".repeat(Math.abs(width)))]),
  ];
  return [
    ...(options.has("noheader") ? [] : heading),
    ...lines.map((line) => row(([, , textOf]) => textOf(line))),
  ];
}

const forms =
  formsOf(`jobs,job,j= name= user,uid,u= allusers,a starttime,S= endtime,E= state,s= partition,r= account,accounts,A=
  nodelist,N= allocations,X noheader,n parsable,p parsable2,P delimiter= format,fields,o= brief,b clusters,cluster,M= allclusters,L array noconvert`);

void runCommand({ name: "sacct", usage: "[OPTIONS]", forms }, async ({ options, words, connection }) => {
  if (words.length > 0) throw new Error(`Unknown arguments: ${words.join(" ")}`);
  const standard = options.has("brief") ? "JobID,State,ExitCode" : process.env.SACCT_FORMAT || DEFAULT;
  const columns = (options.list("format") ?? standard.split(",")).map(columnOf);
  const names = options.list("jobs");
  const nowMs = Date.now();
  const [startMs = names ? 0 : parseMoment("today", nowMs), endMs = Infinity] = ["starttime", "endtime"].map(
    (name) =>
      // The server's clock may be ahead of this one.
      options.read(name, (text) =>
        name === "endtime" && text === "now" ? Infinity : parseMoment(text, nowMs),
      ),
  );
  const users = await Users.of(connection());
  const owners = ownersIn(options, users) ?? (options.has("allusers") ? undefined : [users.caller]);
  const found =
    names &&
    (await findJobs(
      connection(),
      names.map((name) => name.replace(/\..*/, "")),
    ));
  const jobs = (found ? distinct(found) : await jobsOf(connection(), owners, startMs))
    .filter(filterOf(options, users))
    .filter(
      ({ submitTime, endTime }) =>
        !(submitTime && timestampMs(submitTime) > endMs) && !(endTime && timestampMs(endTime) < startMs),
    );
  // A name such as 12.0 asks for that step alone.
  const parts = new Map<number, Set<string>>();
  for (const [index, name] of names?.entries() ?? [])
    for (const { number } of found?.[index] ?? [])
      parts.set(number, (parts.get(number) ?? new Set<string>()).add(/\..*/.exec(name)?.[0] ?? ""));
  const isAsked = ({ job, part }: Line): boolean => {
    const asked = parts.get(job.number);
    return part === ""
      ? (asked?.has("") ?? true) || options.has("allocations")
      : !options.has("allocations") && (!asked || asked.has("") || asked.has(part));
  };
  const folds = !options.has("array") && !columns.some(([name]) => name === "JobIDRaw");
  printLines(
    tableOf(
      columns,
      rowsOf(jobs, folds)
        .flatMap((row) => linesOf(row, users))
        .filter(isAsked),
      options,
    ),
  );
  return 0;
});
