// Writes the log of a busy year straight to disk, since running a million jobs would take hours.
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { build } from "../../domain/wire/build.js";
import { encode } from "../../domain/wire/encode.js";
import { type Event, EventSchema } from "../../gen/muster/v1/event_pb.js";
import type { JobEventSchema } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import { START } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";

export const NODES = 100;
export const QUEUES = 20;
export const RUNNING = 1_000;
const OWNERS = 50;
const SHAPES = 199;
const JOBS_PER_SET = 250;
const EVENTS_PER_BATCH = 2_000;
const YEAR_MS = 365 * 86_400_000;

type Area = MessageInitShape<typeof EventSchema>["area"];
type Kind = MessageInitShape<typeof JobEventSchema>["kind"];

export const idOf = (job: number): string => `01${String(job).padStart(24, "0")}`;
export const hasFailed = (job: number): boolean => job % 97 === 0;

const containers = [{ name: "main", command: ["python", "train.py"], workingDir: "/home/ada/project" }];
const specs = Array.from({ length: SHAPES }, (_, shape) =>
  create(JobSpecSchema, {
    name: "train.py",
    pods: [{ containers, requests: { cpu: `${1 + (shape % 3)}`, memory: `${1024 + 100 * shape}Mi` } }],
  }),
);
const about = (job: number, kind: Kind): Area => ({ case: "jobs", value: { jobId: idOf(job), kind } });

function submission(job: number): Area {
  const set = Math.floor(job / JOBS_PER_SET);
  const spec = specs[set % SHAPES];
  const value = { queue: `queue-${set % QUEUES}`, jobSet: `set-${set}`, owner: `user-${set % OWNERS}`, spec };
  return about(job, { case: "jobSubmitted", value });
}

function* start(job: number): Generator<Area> {
  const [runId, nodes] = [idOf(job), [{ cluster: "local", name: `node-${job % NODES}` }]];
  yield about(job, { case: "runLeased", value: { runId, attempt: 1, nodes, worldSize: 1 } });
  yield about(job, { case: "podStarted", value: { runId, start: {} } });
}

function* end(job: number): Generator<Area> {
  const runId = idOf(job);
  const failure = hasFailed(job) ? { cause: Cause.EXIT_CODE, message: "exited with code 1" } : undefined;
  yield about(job, { case: "podExited", value: { runId, exit: { ...failure, exitCode: failure ? 1 : 0 } } });
  yield about(job, { case: "runEnded", value: { runId, failure } });
  yield about(job, {
    case: "jobEnded",
    value: { state: failure ? JobState.FAILED : JobState.SUCCEEDED, failure },
  });
}

/** `RUNNING` jobs run at once and as many wait, until the last fifth of them all are submitted together. */
function* eventsFor(jobs: number): Generator<Area> {
  for (let queue = 0; queue < QUEUES; queue++) {
    const value = { name: `queue-${queue}`, priorityFactor: 1 };
    yield { case: "queues", value: { kind: { case: "queueCreated", value } } };
  }
  for (let index = 0; index < NODES; index++) {
    const node = { name: `node-${index}`, resources: { cpu: "32", memory: "256Gi" } };
    const value = { cluster: "local", node, agentId: node.name, incarnation: "1" };
    yield { case: "capacity", value: { kind: { case: "nodeReported", value } } };
  }
  for (let [job, submitted] = [0, 0]; job < jobs + RUNNING; job++) {
    const wanted = job < jobs * 0.8 ? Math.min(job + RUNNING, jobs) : jobs;
    while (submitted < wanted) yield submission(submitted++);
    if (job >= RUNNING) yield* end(job - RUNNING);
    if (job < jobs) yield* start(job);
  }
}

/** Gives the last position. */
export async function writeHistory(dir: string, jobs: number): Promise<number> {
  const log = await openLog({ dir });
  const startMs = Date.now() - YEAR_MS;
  let [head, batch]: [typeof START, Uint8Array[]] = [START, []];
  let time: Event["time"];
  const flush = async (): Promise<void> => {
    const result = await log.append(head, batch);
    if (!result.won) throw new Error("something else is writing the log");
    [head, batch] = [result.end, []];
  };
  for (const area of eventsFor(jobs)) {
    if (batch.length === EVENTS_PER_BATCH) await flush();
    if (batch.length === 0)
      time = timestampFromMs(Math.floor(startMs + (YEAR_MS * head.position) / (jobs * 6.1 + 200)));
    batch.push(encode(EventSchema, build(EventSchema, { time, actor: "muster", area })));
  }
  await flush();
  await log.close();
  return head.position;
}
