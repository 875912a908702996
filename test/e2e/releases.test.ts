// Every release's data and API, against this version. test/releases/record.mjs adds a release.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { extract } from "tar";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { answersAt, asLoggedIn, eventsIn, startLabAgent, VERSIONS } from "../releases/answers.js";
import { freePort, Muster, ROOT } from "../support/muster.js";

const RELEASES = join(ROOT, "test/releases");

describe.each(VERSIONS)("release %s", (version) => {
  const unpack = (name) => gunzipSync(readFileSync(join(RELEASES, version, `${name}.gz`)));
  const { head, events, answers, day } = JSON.parse(unpack("expected.json").toString());
  let muster: Muster;
  beforeAll(async () => {
    muster = new Muster(await freePort());
    for (const name of ["log.db", "log.json"]) muster.write(`server/${name}`, unpack(name));
    // Without their times, or the agent would delete the old output.
    if (day) await extract({ file: join(RELEASES, version, "files.tar.gz"), cwd: muster.dir, noMtime: true });
  });
  afterAll(() => muster.close());

  test("no message, field or RPC has been broken", async () => {
    const against = join(RELEASES, version, "api.binpb.gz");
    const buf = muster.spawnProgram(join(ROOT, "node_modules/.bin/buf"), ["breaking", "--against", against], {
      cwd: ROOT,
    });
    expect(await buf.exited).toMatchObject({ code: 0, stdout: "" });
  });

  test("its log verifies, and has the same events from every area", async () => {
    expect(await muster.ok(["audit", "verify", ...muster.logArgs, "--head", head])).toBe(head);
    expect(await eventsIn(muster.serverDir)).toEqual(events);
    const areas = [
      "writer",
      "capacity",
      "queues",
      "jobs",
      "access",
      "coordination",
      "reservations",
      "tfData",
      "federation",
    ];
    expect(events.flatMap(Object.keys)).toEqual(expect.arrayContaining(areas));
  });

  test("the listings give the same answers, or more", async () => {
    expect(Object.values(answers)).not.toContainEqual({});
    expect(await answersAt(muster, muster.serverDir, head)).toMatchObject(answers);
  });

  test("a server goes on from it", async () => {
    await muster.start();
    await muster.startAgent({ node: "later", args: ["--cluster", "later"] });
    const job = await muster.untilEnded(await muster.submit("true", { spec: { cluster: "later" } }));
    expect(job.state).toBe(JobState.SUCCEEDED);
    const { jobs } = await muster.jobs.listJobs({ allOwners: true, pageSize: 1_000 });
    expect(jobs.map(({ number }) => number)).toEqual(jobs.map((_, index) => job.number - index));
    expect((await muster.jobs.getJob({ jobId: "1" })).id).toBe(jobs.at(-1).id);
  });

  // 0.1.0 recorded its log alone. test/long/lab/upgrade.test.ts runs that release to get the rest.
  if (day)
    test("its login, authority, payloads and agent's directory give each job its true end and output", async () => {
      const login = readFileSync(muster.path("ada/muster/login.json"), "utf8");
      muster.write("ada/muster/login.json", login.replace(`:${day.port}`, `:${muster.port}`));
      if (!muster.server) await muster.start();
      expect(readFileSync(join(muster.serverDir, "authority.pin"), "utf8").trim()).toBe(day.pin);
      await startLabAgent(muster, "--label", "release=later");
      for (const { id, ...expected } of day.jobs) {
        const { exitCode, runs } = await muster.untilEnded(id);
        const { stdout, stderr } = await muster.cli(["logs", id], asLoggedIn(muster));
        expect({ exitCode, runs: runs.length, output: stdout + stderr }).toEqual(expected);
      }
    });
});
