// Other schedulers' logs: the Standard Workload Format, and what `sacct --parsable2` prints.
import { invalid, quoted } from "../../domain/refusal.js";
import type { ForeignJob, Omissions } from "../../domain/workflows/simulating/workload.js";

interface Line {
  readonly text: string;
  /** FILE:LINE */
  readonly place: string;
}

const SWF_FIELDS = 18;
const MAX_LIMIT_SECONDS = 2 ** 32 - 1;
const SACCT_HINT =
  "sacct --allusers --allocations --parsable2 --format JobID,User,Partition,Submit,Start,End,NNodes,NCPUS,Timelimit";

function swfJob({ text, place }: Line, omissions: Omissions): ForeignJob | undefined {
  const words = text.replace(/;.*/, "").trim().split(/\s+/);
  if (words.length < SWF_FIELDS) {
    const sacct = `A Slurm log comes from: ${SACCT_HINT}`;
    throw invalid(
      place,
      `a job in an SWF log has ${SWF_FIELDS} fields, and this has ${words.length}. ${sacct}`,
    );
  }
  const field = (number: number): number => {
    const word = words[number - 1] ?? "";
    if (!/^-?\d{1,11}(\.\d*)?$/.test(word))
      throw invalid(place, `field ${number}, ${quoted(word)}, is not a number`);
    return Number(word);
  };
  const [submit, wait, run] = [field(2), field(3), field(4)];
  const job = {
    ...{ id: String(field(1)), owner: words[11] ?? "", queue: words[14] ?? "" },
    ...{ submitMs: Math.round(submit * 1000), runMs: Math.round(run * 1000) },
    startMs: wait < 0 ? undefined : Math.round((submit + wait) * 1000),
    ...{ nodes: 0, cpus: Math.max(0, field(5), field(8)) },
    limitSeconds: Math.min(Math.max(0, Math.ceil(field(9))), MAX_LIMIT_SECONDS),
  };
  if (submit >= 0 && run > 0) return job;
  omissions.add(submit < 0 ? "with no submit time" : "with no run time");
  return undefined;
}

/** Each of what a simulation needs, with the columns that may give it. */
const COLUMNS = {
  id: ["JobID", "JobIDRaw"],
  owner: ["User", "UID"],
  queue: ["Partition"],
  submit: ["Submit"],
  eligible: ["Eligible"],
  start: ["Start"],
  end: ["End"],
  elapsed: ["Elapsed"],
  elapsedSeconds: ["ElapsedRaw"],
  nodes: ["NNodes", "AllocNodes", "ReqNodes"],
  cpus: ["NCPUS", "AllocCPUS", "ReqCPUS"],
  limit: ["Timelimit"],
  limitMinutes: ["TimelimitRaw"],
  state: ["State"],
} as const;

type Column = keyof typeof COLUMNS;

const REQUIRED: readonly (readonly Column[])[] = [
  ["id"],
  ["submit"],
  ["end", "elapsed", "elapsedSeconds"],
  ["nodes", "cpus"],
];
/** Columns of users' own text, in which sacct does not escape a bar. */
const FREE_TEXT = /^(jobname|(admin|system)?comment|constraints|extra|submitline|workdir|std(in|out|err))$/;
const NO_VALUE = /^(|Unknown|None|UNLIMITED|Partition_Limit|INVALID)$/i;

/** In local time, as sacct prints it, or in seconds, as with SLURM_TIME_FORMAT=%s. */
function timeMs(text: string): number {
  if (/^\d{9,11}$/.test(text)) return Number(text) * 1000;
  const [, day] = /^\d{4}-\d\d-(\d\d)[T ]\d\d:\d\d:\d\d$/.exec(text) ?? [];
  const date = new Date(text.replace(" ", "T"));
  return date.getDate() === Number(day) ? date.getTime() : Number.NaN;
}

/** [DAYS-][HH:]MM:SS */
function seconds(text: string): number {
  const [, days = 0, hours = 0, minutes, rest] =
    /^(?:(?:(\d+)-)?(\d+):)?(\d\d):(\d\d(?:\.\d+)?)$/.exec(text) ?? [];
  return ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(rest);
}

/** Without --noconvert, sacct writes 1024 as 1K. */
function count(text: string): number {
  const [, digits, unit] = /^(\d+(?:\.\d+)?)(K?)$/.exec(text) ?? [];
  return Math.round(Number(digits) * (unit ? 1024 : 1));
}

function sacctJobs([header, ...lines]: readonly [Line, ...Line[]], omissions: Omissions): ForeignJob[] {
  const cellsOf = ({ text }: Line): string[] => text.split("|").map((cell) => cell.trim());
  const names = cellsOf(header).map((name) => name.toLowerCase());
  const indexes = Object.fromEntries(
    Object.entries(COLUMNS).map(([column, choices]) => [
      column,
      choices.map((name) => names.indexOf(name.toLowerCase())).find((index) => index >= 0),
    ]),
  );
  const lacking = REQUIRED.find((choices) => choices.every((column) => indexes[column] === undefined));
  if (lacking) {
    const wanted = lacking.flatMap((column) => COLUMNS[column]).join(" or ");
    throw invalid(header.place, `the header has no column ${wanted}. Make the file with: ${SACCT_HINT}`);
  }
  const free = names.flatMap((name, index) => (FREE_TEXT.test(name) ? index : []));
  const [firstFree = 0, lastFree = 0] = [free[0], free.at(-1)];
  // Which of several such columns has the bars matters only if a column between them is read.
  const isAmbiguous = Object.values(indexes).some((index = -1) => firstFree < index && index < lastFree);
  return lines.flatMap((line) => {
    const cells = cellsOf(line);
    const extra = cells.length - names.length;
    if (extra > 0 && free.length > 0 && !isAmbiguous) cells.splice(firstFree, extra);
    if (cells.length !== names.length) {
      const texts = free.map((index) => cellsOf(header)[index]).join(" or ");
      const cause = extra > 0 && texts ? `. A bar may be in ${texts}; make the file without them` : "";
      throw invalid(
        line.place,
        `the header has ${names.length} fields, and this line has ${cells.length}${cause}`,
      );
    }
    const text = (column: Column): string => cells[indexes[column] ?? -1] ?? "";
    const read = (column: Column, parse: (text: string) => number): number | undefined => {
      const value = NO_VALUE.test(text(column)) ? undefined : parse(text(column));
      if (Number.isNaN(value))
        throw invalid(line.place, `${quoted(text(column))} is not a value of ${COLUMNS[column][0]}`);
      return value;
    };
    // A step lies inside its job, and joined dumps repeat the header.
    if (text("id").includes(".") || line.text === header.text) return [];
    const [startMs, endMs] = [read("start", timeMs), read("end", timeMs)];
    // A job that waits for another, or for its begin time, is not waiting for the scheduler.
    const submitMs = read("eligible", timeMs) ?? read("submit", timeMs);
    const elapsed = read("elapsedSeconds", count) ?? read("elapsed", seconds);
    const runMs =
      elapsed === undefined ? (endMs ?? Number.NaN) - (startMs ?? Number.NaN) : Math.round(elapsed * 1000);
    const isOver =
      indexes.end === undefined ? !/^(RUNNING|PENDING|SUSPENDED)/i.test(text("state")) : endMs !== undefined;
    if (!isOver || submitMs === undefined || !(runMs > 0)) {
      omissions.add(isOver ? "with no run time" : "that had not ended");
      return [];
    }
    const limit = read("limit", seconds) ?? (read("limitMinutes", count) ?? 0) * 60;
    return {
      ...{ id: text("id"), owner: text("owner") || "unknown", queue: text("queue"), runMs, startMs },
      // A requeued job is eligible anew, after its first start.
      submitMs: Math.min(submitMs, startMs ?? Infinity),
      ...{ nodes: read("nodes", count) ?? 0, cpus: read("cpus", count) ?? 0 },
      limitSeconds: Math.min(Math.ceil(limit), MAX_LIMIT_SECONDS),
    };
  });
}

/** A file whose first line has bars is sacct's. */
export function parseWorkloadLog(text: string, name: string, omissions: Omissions): ForeignJob[] {
  const [first, ...rest] = text
    .split("\n")
    .map((line, index) => ({ text: line.trim(), place: `${name}:${index + 1}` }))
    .filter((line) => !/^([;#]|$)/.test(line.text));
  if (!first) throw invalid(name, "the file has no jobs");
  if (first.text.includes("|")) return sacctJobs([first, ...rest], omissions);
  return [first, ...rest].flatMap((line) => swfJob(line, omissions) ?? []);
}
