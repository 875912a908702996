import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import { expect, onTestFinished, test, vi } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { Sqlite } from "../../projections/sqlite.js";
import { freshTopic, kafkaAvailable, kafkaBrokers } from "../support/kafka.js";
import {
  eventually,
  freePort,
  Muster,
  type MusterOptions,
  shellJob,
  startMuster,
} from "../support/muster.js";
import { installNextVersion } from "../support/next-version.js";
import { listAllJobs } from "../support/submit-stream.js";

async function start(options?: MusterOptions): Promise<Muster> {
  const muster = await startMuster(options);
  onTestFinished(() => muster.close());
  return muster;
}

const submitMany = (muster: Muster, count: number) =>
  muster.jobs.submitJobs({ jobs: Array(count).fill(shellJob("true", { spec: { cluster: "none" } })) });

async function historyOf(muster: Muster) {
  const history = [];
  for await (const { entries } of muster.log.tail({})) history.push(...entries);
  return history;
}

function overwrite(path: string, from: number, length: number): void {
  writeFileSync(path, readFileSync(path).fill(0xff, from, from + length));
}

test("a server starts from its snapshot, and rebuilds a damaged snapshot or read model", async () => {
  const muster = await start({ args: ["--snapshot-every", "200"] });
  const first = await muster.submit("true");
  await submitMany(muster, 300);
  await muster.server.printed("took a snapshot");
  const second = await muster.submit("true", { spec: { after: [{ on: { case: "jobId", value: first } }] } });
  const before = await listAllJobs(muster);

  // Read models that are behind the snapshot catch up with it.
  await muster.server.kill();
  rmSync(join(muster.serverDir, "views"), { recursive: true });
  await muster.start();
  await muster.server.printed("restored the snapshot");
  expect(await listAllJobs(muster)).toEqual(before);
  await muster.startAgent();
  expect((await muster.untilEnded(second)).state).toBe(JobState.SUCCEEDED);

  const after = await listAllJobs(muster);
  await muster.server.stop();
  const [snapshot, views] = ["snapshot", "views/views.db"].map((name) => join(muster.serverDir, name));
  overwrite(snapshot, statSync(snapshot).size >> 1, 8);
  overwrite(views, statSync(views).size - 40_960, 40_960);
  await muster.start();
  await muster.server.printed("dropped the snapshot");
  await muster.server.printed("rebuilding the read models");
  expect(await listAllJobs(muster)).toEqual(after);
});

test("a new version keeps the snapshot and the read models, unless their meaning has changed", async () => {
  const muster = await start({ args: ["--snapshot-every", "2"] });
  await muster.submit("true");
  await muster.server.printed("took a snapshot");
  await muster.server.stop();
  const args = [installNextVersion(muster), "serve", ...muster.logArgs, "--listen", muster.address];
  const linesOfStart = async () => {
    const server = muster.spawnProgram(process.execPath, args);
    await server.printed('"version":"99.0.0"');
    expect(await listAllJobs(muster)).toHaveLength(1);
    await server.stop();
    return server.stderr.match(/(restored|dropped) the snapshot|rebuilding the read models/g);
  };
  expect(await linesOfStart()).toEqual(["restored the snapshot"]);
  muster.write("next/dist/domain/meaning.js", "export const MEANING = { state: 0, readModels: 0 };");
  expect(await linesOfStart()).toEqual(["rebuilding the read models", "dropped the snapshot"]);
});

test("read models that are damaged under a running server are rebuilt", async () => {
  const muster = await start();
  await submitMany(muster, 300);
  const before = await listAllJobs(muster);
  await muster.restart();
  const views = join(muster.serverDir, "views/views.db");
  execFileSync("dd", ["if=/dev/zero", `of=${views}`, "bs=4096", "seek=2", "count=60", "conv=notrunc"], {
    stdio: "pipe",
  });
  // A write makes the server's connections read the file again.
  await muster.queues.createQueue({ queue: { name: "any", priorityFactor: 1 } }).catch(() => {});
  expect(await eventually(() => listAllJobs(muster))).toEqual(before);
  await muster.server.printed("starting again");
});

test("a log that was altered or cut short stops the server, which names the position", async () => {
  const muster = await start({ args: ["--snapshot-every", "5"] });
  for (let count = 0; count < 3; count++) await muster.submit("true");
  await muster.server.printed("took a snapshot");
  await muster.server.stop();
  const db = new Sqlite(join(muster.serverDir, "log.db"));
  onTestFinished(() => void db.close());
  const serve = () => muster.cli(["serve", ...muster.logArgs, "--listen", muster.address]);

  db.exec("DELETE FROM records WHERE offset = 3");
  expect(await serve()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/lost data.*reached position 5 .*muster replay/),
  });
  // The snapshot alone also shows the loss.
  rmSync(join(muster.serverDir, "views"), { recursive: true });
  expect(await serve()).toMatchObject({ code: 1, stderr: expect.stringContaining("lost data") });
  await muster.ok(["replay", ...muster.logArgs]);
  await muster.start();
  expect(await listAllJobs(muster)).toHaveLength(2);
  expect(await muster.ok(["cell", "status"])).toContain("held after a restore");
  await muster.server.stop();

  const bytes = db.prepare("SELECT bytes FROM records WHERE offset = 1").pluck().get();
  bytes[bytes.length - 1] ^= 1;
  db.prepare("UPDATE records SET bytes = ? WHERE offset = 1").run(bytes);
  expect(await serve()).toMatchObject({ code: 1, stderr: expect.stringMatching(/at position 3 .*altered/) });
});

test.runIf(process.platform === "linux")(
  "a disk that takes no more gives UNAVAILABLE, loses nothing, and recovers",
  async () => {
    const muster = await start();
    const limitFiles = (size: number | string) =>
      execFileSync("prlimit", ["--pid", String(muster.server.pid), `--fsize=${size}:`]);
    const acknowledged = [await muster.submit("true")];
    limitFiles(statSync(join(muster.serverDir, "log.db-wal")).size + 100_000);
    let refusals = 0;
    for (let count = 0; refusals < 5 && count < 1_000; count++) {
      await muster.submit("true").then(
        (jobId) => acknowledged.push(jobId),
        (error) => {
          expect(error.code).toBe(Code.Unavailable);
          refusals++;
        },
      );
    }
    expect(refusals).toBe(5);
    await eventually(async () => (await fetch(`${muster.url}/readyz`)).status === 503);
    await expect(listAllJobs(muster)).rejects.toMatchObject({ code: Code.Unavailable });

    limitFiles("unlimited");
    acknowledged.push(await eventually(() => muster.submit("true")));
    const stored = async () => (await listAllJobs(muster)).map(({ id }) => id).sort();
    expect(await eventually(stored)).toEqual(acknowledged.sort());
    await muster.restart("SIGKILL");
    expect(await stored()).toEqual(acknowledged);
  },
);

test("a backup of a running server starts as a server, with the same history", async () => {
  const muster = await start();
  // Enough for an append in chunks.
  await submitMany(muster, 8_000);
  const restored = new Muster(await freePort());
  onTestFinished(() => restored.close());
  const throughApi = await muster.json(["backup", restored.serverDir]);
  const fromDisk = await muster.json(["backup", "--dir", muster.serverDir, muster.path("copy")]);
  expect(fromDisk.hash).toBe(throughApi.hash);
  expect((await muster.cli(["backup", restored.serverDir])).stderr).toContain("is not empty");

  await restored.start();
  const lineOf = ({ position, summary }) => `${position} ${summary}`;
  const history = (await historyOf(muster)).map(lineOf);
  expect((await historyOf(restored)).map(lineOf).slice(0, -2)).toEqual(history);
});

test.skipIf(!kafkaAvailable)(
  "move-log takes the chain to Kafka, and goes on from a move that was cut short",
  async () => {
    const [muster, kafka, topic] = [await start(), await kafkaBrokers(), freshTopic()];
    const to = ["--kafka", kafka, "--topic", topic];
    await muster.submit("true");
    await muster.ok(["backup", muster.path("early")]);
    // As the server's own directory was then: the move of a backup would add its hold to the topic.
    rmSync(muster.path("early/restored"));
    muster.write("early/log.json", readFileSync(join(muster.serverDir, "log.json")));
    await muster.ok(["move-log", "--dir", muster.path("early"), ...to]);
    const jobId = await muster.submit("true", { clientId: "once" });
    const { hash } = await muster.json(["backup", muster.path("late")]);
    const move = () => muster.cli(["move-log", "--dir", muster.serverDir, ...to]);
    expect((await move()).stderr).toContain("is in use");

    await muster.server.stop();
    expect(await move()).toMatchObject({ code: 0, stderr: expect.stringContaining(hash) });
    expect(existsSync(join(muster.serverDir, "log.db"))).toBe(false);
    await muster.start(to);
    expect(await muster.submit("true", { clientId: "once" })).toBe(jobId);
    await muster.submit("true");
    expect(await listAllJobs(muster)).toHaveLength(3);

    const behind = await muster.cli(["move-log", "--dir", muster.path("late"), ...to]);
    expect(behind.stderr).toContain("holds another log");
  },
);

test.runIf(process.platform === "linux")(
  "a snapshot that gets no processor time is given up for one at the usual low priority",
  async () => {
    const muster = await start({ args: ["--snapshot-every", "200"] });
    const { pid } = muster.server;
    await submitMany(muster, 300);
    const child = () => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
    const starved = await vi.waitUntil(child, { interval: 2, timeout: 30_000 });
    // Stopped between fork and exec, it would hold up the server too.
    await vi.waitUntil(() => readFileSync(`/proc/${starved}/cmdline`).includes("take.js"), { interval: 1 });
    process.kill(starved, "SIGSTOP");
    await eventually(() => muster.server.stderr.includes("took a snapshot"), 90_000);
    expect(existsSync(`/proc/${starved}`)).toBe(false);
  },
  120_000,
);
