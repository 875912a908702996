import { fstatSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { HOSTNAME_LABEL } from "../../domain/capacity/filters.js";
import { MAX_PODS_PER_GANG } from "../../domain/jobs/check-spec.js";
import { quoted } from "../../domain/refusal.js";
import { plural } from "../../domain/text.js";
import { reportOn } from "../../domain/workflows/simulating/measures.js";
import { type Result, simulate } from "../../domain/workflows/simulating/simulate.js";
import { Omissions, onMachine, type Workload } from "../../domain/workflows/simulating/workload.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { durationOf } from "../../infra/client/times.js";
import { readText } from "../../infra/formats/text.js";
import { readWorkFile } from "../../infra/formats/work-file.js";
import { parseWorkloadLog } from "../../infra/formats/workload-log.js";
import { Misuse } from "../support/failure.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseTime } from "../support/options/moment.js";
import { collect, collectList, pairsOf, parseName, wholeNumber } from "../support/options/parsers.js";
import { csv } from "../support/output/csv.js";
import { note, print } from "../support/output/print.js";
import { readHistory } from "./history.js";
import { reportLines } from "./report.js";

const MAX_LOG_MEBIBYTES = 256;
const MAX_NODES = 100_000;
const BAR_WIDTH = 30;

function parseSince(text: string): Timestamp {
  const agoMs = durationOf(text);
  return agoMs === undefined ? parseTime(text) : timestampFromMs(Date.now() - agoMs);
}

async function readQueues(paths: readonly string[] = []): Promise<Queue[]> {
  const { queues, jobs, locate } = await readWorkFile(...paths);
  if (jobs.length > 0)
    throw new Error(`${locate("jobs[0]")}: --queues takes only queue files, and this is a job`);
  return queues;
}

/** By identity, since one file has many paths. */
function refuseToOverwrite(output: string, inputs: readonly string[]): void {
  const target = statSync(output, { throwIfNoEntry: false });
  if (!target?.isFile()) return;
  for (const input of inputs) {
    const source = input === "-" ? fstatSync(0) : statSync(input, { throwIfNoEntry: false });
    if (source?.dev === target.dev && source.ino === target.ino)
      throw new Misuse(`--schedule would overwrite ${quoted(output)}, which is an input`);
  }
}

/** A node is named as NAME or CLUSTER/NAME. */
function changeNodes(nodes: Workload["nodes"], added: Record<string, number> = {}, removed: string[] = []) {
  const named = (name: string): Workload["nodes"][number] => {
    const [node, other] = nodes.filter(({ cluster, spec }) =>
      [spec.name, `${cluster}/${spec.name}`].includes(name),
    );
    if (!node) throw new Error(`there is no node ${quoted(name)}`);
    if (other) throw new Error(`more than one cluster has a node ${quoted(name)}; write CLUSTER/NAME`);
    return node;
  };
  const copies = Object.entries(added).flatMap(([name, length]) => {
    const { cluster, spec } = named(name);
    return Array.from({ length }, (_, index) => {
      const copy = `${spec.name}+${index + 1}`;
      return { cluster, spec: { ...spec, name: copy, labels: { ...spec.labels, [HOSTNAME_LABEL]: copy } } };
    });
  });
  const gone = new Set(removed.map(named));
  return [...nodes.filter((node) => !gone.has(node)), ...copies];
}

/** Shows a bar on a terminal, and otherwise a line now and then. */
async function withProgress(workload: Workload, omissions: Omissions): Promise<Result> {
  const { isTTY } = process.stderr;
  const pauseMs = isTTY ? 100 : 10_000;
  const steps = simulate(workload, omissions);
  for (let dueMs = performance.now() + pauseMs; ; ) {
    const step = steps.next();
    if (step.done && isTTY) process.stderr.write("\r\x1b[K");
    if (step.done) return step.value;
    if (performance.now() < dueMs) continue;
    dueMs = performance.now() + pauseMs;
    const bar = "#".repeat((BAR_WIDTH * step.value) / workload.jobs.length).padEnd(BAR_WIDTH);
    process.stderr.write(
      `[${bar}] ${step.value} of ${plural(workload.jobs.length, "job")}${isTTY ? "\r" : "\n"}`,
    );
    await nextTurn();
  }
}

export const command = clientCommand("simulate")
  .description(
    "Run the real scheduler on a simulated clock, and compare waits, slowdown and utilisation with what really " +
      "happened. A file needs no server, and each of its jobs is a gang of whole nodes.",
  )
  .argument("[file]", "an SWF log, or the output of sacct --parsable2; - is standard input", parseName)
  .option("--queues <file>", "use these queue files' settings; repeat for more", collect)
  .option("--schedule <out.csv>", "write each job's simulated start, in the log's seconds", parseName)
  .optionsGroup("With a file:")
  .option("--nodes <count>", "the machine's size", wholeNumber(1, MAX_NODES))
  .option("--cpus-per-node <count>", "turns a job's processors into nodes (default: 1)", wholeNumber(1))
  .optionsGroup("With this cell's history:")
  .option("--since <time>", 'the jobs since then, such as 30d or "2026-03-01"', parseSince)
  .option(
    "--add-nodes <node=count>",
    "add this many nodes like that one",
    pairsOf(wholeNumber(1, MAX_PODS_PER_GANG)),
  )
  .option("--remove-nodes <nodes>", "take these nodes away", collectList)
  .addHelpText(
    "after",
    examples([
      "muster simulate kth-sp2.swf --nodes 100 --schedule starts.csv",
      "sacct -aXP -S 2026-01-01 -o JobID,User,Submit,Start,End,NNodes,Timelimit | muster simulate - --nodes 40",
      ["muster simulate --since 30d --add-nodes gpu-1=4", "what four more nodes would have changed"],
    ]),
  )
  .action(async (file, options) => {
    const { nodes, cpusPerNode, since, addNodes, removeNodes } = options;
    if (options.schedule) refuseToOverwrite(options.schedule, [file ?? [], options.queues ?? []].flat());
    const omissions = new Omissions();
    const queues = await readQueues(options.queues);
    let workload: Workload;
    if (file !== undefined) {
      if (since || addNodes || removeNodes)
        throw new Misuse(
          "--since, --add-nodes and --remove-nodes are for this cell's history, and not for a file",
        );
      if (nodes === undefined) throw new Misuse("say how large the machine is, with --nodes");
      const foreign = parseWorkloadLog(await readText(file, file, MAX_LOG_MEBIBYTES), file, omissions);
      workload = onMachine(foreign, { nodes, cpusPerNode }, queues, omissions);
    } else {
      if (!since) throw new Misuse("name a workload log, or simulate this cell's history with --since 30d");
      if (nodes || cpusPerNode)
        throw new Misuse("--nodes and --cpus-per-node are for a file; use --add-nodes or --remove-nodes");
      const history = await withConnection(options, (connection) =>
        readHistory(connection, since, omissions),
      );
      const kept = history.queues.filter(({ name }) => !queues.some((queue) => queue.name === name));
      workload = {
        ...history,
        queues: [...queues, ...kept],
        nodes: changeNodes(history.nodes, addNodes, removeNodes),
      };
    }

    // A path that cannot be written should fail before the long part.
    if (options.schedule) await writeFile(options.schedule, "", { flag: "a" });
    const result = await withProgress(workload, omissions);
    for (const [reason, count] of omissions) note(`Left out: ${plural(count, "job")} ${reason}.`);
    if (result.preemptions > 0) note(`Preempted: ${plural(result.preemptions, "run")}.`);
    if (result.outcomes.length === 0) throw new Error("no job is left to simulate");
    if (options.schedule) {
      const lines = csv(result.outcomes, {
        job: ({ logged }) => logged.id,
        start: ({ startMs }) => startMs / 1000,
      });
      await writeFile(options.schedule, `${lines.join("\n")}\n`);
    }
    const report = reportOn(result);
    const extras = { preemptions: result.preemptions, leftOut: Object.fromEntries(omissions) };
    if (options.json) print(JSON.stringify({ ...report, ...extras }));
    else reportLines(report).forEach(print);
  });
