// Records what this version stores and answers, in a folder named for it, which later versions must honour.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { toBinary } from "@bufbuild/protobuf";
import { Refusal } from "../../domain/refusal.js";
import { Random } from "../../domain/workflows/testing/area.js";
import { AREAS } from "../../domain/workflows/testing/areas.js";
import { World } from "../../domain/workflows/testing/world.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { START } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";
import { VERSION } from "../../infra/support/version.js";
import { loadEveryDoor, RAINBOW_SECRET } from "../faults/doors.js";
import { Load } from "../faults/load.js";
import { freePort, type Muster, ROOT, shellJob } from "../support/muster.js";
import { Replicas } from "../support/replicas.js";
import { answersAt, eventsIn } from "./answers.js";

const RANDOM_COMMANDS = 3_000;
const LOAD_MS = 3_000;

/** The simulator's commands reach the rare kinds of event. */
async function writeRandomHistory(dir: string): Promise<void> {
  const [world, random] = [new World(), new Random(1)];
  for (let step = 0; step < RANDOM_COMMANDS; step++) {
    world.nowMs += random.int(2_000);
    try {
      world.run((state, context) => random.pick(AREAS).command(state, context, random));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  world.putQueue("default", { permissions: [] });
  const log = await openLog({ dir });
  await log.append(
    START,
    world.events.map((event) => toBinary(EventSchema, event)),
  );
  await log.close();
}

async function callEveryDoor(replicas: Replicas, muster: Muster): Promise<void> {
  await muster.start();
  await muster.startAgent({ args: ["--advertise", "127.0.0.1"] });
  const load = new Load(replicas);
  await loadEveryDoor(load, "/dev/null");
  await sleep(LOAD_MS);
  await load.stop();
  load.close();
  if (load.history.surprises.length > 0) throw new Error(load.history.surprises.join("\n"));
  await muster.untilEnded(await muster.submit("echo no such file >&2; exit 3"));
  // Larger than a batch, so that it is stored in chunks.
  await muster.jobs.submitJobs({
    jobs: Array(16).fill(shellJob("#".repeat(60_000), { spec: { cluster: "none" } })),
  });
  await muster.server.stop();
}

const folder = join(ROOT, "test/releases", VERSION);
if (existsSync(folder)) throw new Error(`${VERSION} has been recorded, and a record never changes`);
const replicas = new Replicas([await freePort()], { args: ["--rainbow-secret", RAINBOW_SECRET] });
const [muster] = replicas.servers;
try {
  const dir = muster.serverDir;
  await writeRandomHistory(dir);
  await callEveryDoor(replicas, muster);
  const head = await muster.ok(["audit", "verify", "--dir", dir]);
  const expected = { head, events: await eventsIn(dir), answers: await answersAt(muster, dir, head) };
  mkdirSync(folder);
  for (const name of ["log.db", "log.json"])
    writeFileSync(join(folder, `${name}.gz`), gzipSync(readFileSync(join(dir, name))));
  writeFileSync(join(folder, "expected.json.gz"), gzipSync(JSON.stringify(expected)));
  const buf = join(ROOT, "node_modules/.bin/buf");
  execFileSync(buf, ["build", "--exclude-source-info", "--output", join(folder, "api.binpb.gz")], {
    cwd: ROOT,
  });
} finally {
  await replicas.close();
}
