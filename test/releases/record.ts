// Records what this version stores and answers, in a folder named for it, which later versions must honour.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { toBinary } from "@bufbuild/protobuf";
import { create } from "tar";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { START } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";
import { VERSION } from "../../infra/support/version.js";
import { loadEveryDoor, RAINBOW_SECRET } from "../faults/doors.js";
import { Load } from "../faults/load.js";
import { giveMachine, setClock } from "../support/machine.js";
import { type Muster, ROOT, shellJob } from "../support/muster.js";
import { Replicas } from "../support/replicas.js";
import { answersAt, eventsIn } from "./answers.js";
import { newKindsBeyond, rareHistory } from "./history.js";
import { liveADay } from "./lab-day.js";

const LOAD_MS = 3_000;
const WEEK_MS = 7 * 86_400_000;
const LOG_FILES = ["log.db", "log.json"];

async function writeRareHistory(dir: string): Promise<void> {
  const log = await openLog({ dir });
  await log.append(
    START,
    rareHistory().map((event) => toBinary(EventSchema, event)),
  );
  await log.close();
}

async function callEveryDoor(replicas: Replicas, muster: Muster): Promise<void> {
  const agent = await muster.startAgent({ args: ["--advertise", "127.0.0.1"] });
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
  await agent.stop();
}

async function repairAWrongClock(muster: Muster): Promise<void> {
  await muster.server.stop();
  await setClock(muster, WEEK_MS);
  await muster.start();
  await muster.ok(["token", "create", "early"]);
  await muster.server.stop();
  await setClock(muster, 0);
  await muster.ok(["cell", "repair-clock", ...muster.logArgs, "--yes"]);
  await muster.start();
}

const folder = resolve(process.argv[2] ?? join(ROOT, "test/releases", VERSION));
if (existsSync(folder)) throw new Error(`${folder} has been recorded, and a record never changes`);
const args = [
  "--rainbow-secret",
  RAINBOW_SECRET,
  "--notify-command",
  "cat >/dev/null",
  "--snapshot-every",
  "1000",
];
const replicas = new Replicas([50051], { args });
const [muster] = replicas.servers;
try {
  const dir = muster.serverDir;
  await writeRareHistory(dir);
  giveMachine(muster);
  await muster.start();
  await callEveryDoor(replicas, muster);
  await repairAWrongClock(muster);
  const day = await liveADay(muster);
  await muster.server.until(() => existsSync(join(dir, "snapshot")));
  await muster.server.stop();

  const head = await muster.ok(["audit", "verify", "--dir", dir]);
  const events = await eventsIn(dir);
  const lacking = newKindsBeyond(events.flatMap((event) => Object.values(event).flatMap(Object.keys)));
  if (lacking.length > 0) throw new Error(`the log lacks these new kinds of event: ${lacking.join(", ")}`);
  const expected = { head, events, answers: await answersAt(muster, dir, head), day };
  mkdirSync(folder);
  for (const name of LOG_FILES)
    writeFileSync(join(folder, `${name}.gz`), gzipSync(readFileSync(join(dir, name))));
  writeFileSync(join(folder, "expected.json.gz"), gzipSync(JSON.stringify(expected)));
  const filter = (path) => !LOG_FILES.some((name) => path === `server/${name}`);
  const archive = { file: join(folder, "files.tar.gz"), cwd: muster.dir, gzip: true, portable: true, filter };
  await create(archive, ["server", "agents/gpu-1", "ada"]);
  const buf = [join(ROOT, "node_modules/.bin/buf"), "build", "--exclude-source-info"];
  execFileSync(process.execPath, [...buf, "--output", join(folder, "api.binpb.gz")], {
    cwd: ROOT,
    env: muster.env,
  });
} catch (error) {
  console.error((await muster.cli(["jobs", "--all", "--queue", "lab"])).stdout);
  throw error;
} finally {
  await replicas.close();
}
