// The start of a recorded log, decided without a server: the kinds of event that real calls seldom give.

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { create, createFileRegistry, type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { GPU } from "../../domain/capacity/resources.js";
import { record } from "../../domain/decision.js";
import { enforceIdleLimit } from "../../domain/jobs/idle.js";
import { setAsideAllBut } from "../../domain/jobs/set-aside.js";
import { dropSubmission, stageSubmission } from "../../domain/jobs/staging.js";
import { vetSubmission } from "../../domain/jobs/submit.js";
import { Refusal } from "../../domain/refusal.js";
import { registerDataset } from "../../domain/tf-data/datasets.js";
import { getOrCreateJob } from "../../domain/tf-data/jobs.js";
import { poolOf } from "../../domain/tf-data/state.js";
import { newDataset } from "../../domain/tf-data/testing/area.js";
import { resumeCell } from "../../domain/workflows/restore.js";
import { Random } from "../../domain/workflows/testing/area.js";
import { AREAS } from "../../domain/workflows/testing/areas.js";
import { ADMIN, newJob, World } from "../../domain/workflows/testing/world.js";
import { type Event, EventSchema } from "../../gen/muster/v1/event_pb.js";
import { TfDataJobSpecSchema } from "../../gen/muster/v1/tf_data_pb.js";
import { VERSIONS } from "./answers.js";

const RANDOM_COMMANDS = 3_000;
const SEEDS = 8;
/** The rest of the recording gives these. */
const BY_REAL_CALLS = [
  ...["outageSet", "jobTimeLimitSet", "runSignalled", "sessionOpened", "stepRecorded"],
  ...["noticeClosed", "jobReleased", "clockRepaired"],
];

const kindsOf = ({ oneofs: [areas] }: DescMessage) =>
  areas.fields.flatMap(({ message }) => message.oneofs.find(({ name }) => name === "kind").fields);

const RELEASED = VERSIONS.flatMap((version) => {
  const bytes = gunzipSync(readFileSync(new URL(`${version}/api.binpb.gz`, import.meta.url)));
  const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, bytes));
  return kindsOf(registry.getMessage(EventSchema.typeName)).map(({ localName }) => localName);
});

/** The kinds of event that no recorded release knows, and that are not among these. */
export function newKindsBeyond(kinds: readonly string[]): string[] {
  const known = new Set([...RELEASED, ...kinds]);
  return kindsOf(EventSchema).flatMap(({ localName }) => (known.has(localName) ? [] : localName));
}

/** One job fails on its GPU and waits for its sibling's, whose GPU is idle. */
function troubleWithGpus(world: World): void {
  const devices = ["0", "1"].map((index) => ({ id: `GPU-${index}`, index, resource: GPU }));
  world.addNode("gpus", 2, { resources: { [GPU]: "2" }, devices }, "rare");
  world.putQueue("strict", { idleGpuSeconds: 60 });
  const job = { queue: "strict", pod: { requests: { [GPU]: "1" } }, spec: { retries: 1, cluster: "rare" } };
  const [failing, idle] = world.submitMany(2, job);
  world.fail(failing);
  world.run(({ jobs }) => record(enforceIdleLimit(jobs.byId.get(idle), [{ idleSeconds: 60 }], world.nowMs)));
}

/** One submission is accepted, one is dropped, and one is left to the next writer. */
function stagedSubmissions(world: World): void {
  const { jobs } = world.state;
  for (const id of ["accepted", "dropped", "left"]) {
    const context = world.contextFor(ADMIN);
    const array = [0, 1, 2].map((index) => newJob({ spec: { cluster: "none", array: { id, index } } }));
    const steps = stageSubmission(jobs, context, id, vetSubmission(jobs, context, { jobs: array }), 400);
    let step = steps.next();
    for (; !step.done; step = steps.next()) world.run(() => record(step.value));
    if (id === "accepted") world.run(() => step.value);
    if (id === "dropped") world.run(() => record(dropSubmission(jobs, id)));
  }
}

/** Two trainers, each with its own copy of a dataset, ask for one job. */
function sharedTfDataJob(world: World): void {
  const pool = () => poolOf(world.state.tfData, { legacy: false, owner: "pair" });
  for (const _trainer of [0, 1]) {
    const datasetId = world.run((_, context) =>
      registerDataset(pool(), context, newDataset([4]), () => true),
    );
    const spec = create(TfDataJobSpecSchema, { datasetId, name: "epochs" });
    world.run((_, context) => getOrCreateJob(pool(), context, spec, () => true));
  }
}

function historyOf(seed: number): Event[] {
  const [world, random] = [new World(), new Random(seed)];
  for (let step = 0; step < RANDOM_COMMANDS; step++) {
    world.nowMs += random.int(2_000);
    try {
      world.run((state, context) => random.pick(AREAS).command(state, context, random));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  world.run(({ restore }, context) => resumeCell(restore, context));
  world.putQueue("default", { permissions: [] });
  world.run(({ jobs }) => record(setAsideAllBut(jobs, [])));
  troubleWithGpus(world);
  sharedTfDataJob(world);
  stagedSubmissions(world);
  return world.events;
}

/** That of the first seed to reach every new kind. If none does, the recording is refused at its end. */
export function rareHistory(): Event[] {
  for (let seed = 1; ; seed++) {
    const events = historyOf(seed);
    const lacking = newKindsBeyond([...BY_REAL_CALLS, ...events.map(({ area }) => area.value.kind.case)]);
    if (lacking.length === 0 || seed === SEEDS) return events;
    console.error(`Seed ${seed} lacks ${lacking.join(", ")}.`);
  }
}
