// Every release's data and API, against this version. test/releases/record.mjs adds a release.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { answersAt, eventsIn } from "../releases/answers.js";
import { freePort, Muster, ROOT } from "../support/muster.js";

const RELEASES = join(ROOT, "test/releases");
const versions = readdirSync(RELEASES).filter((name) => /^\d/.test(name));

describe.each(versions)("release %s", (version) => {
  const unpack = (name) => gunzipSync(readFileSync(join(RELEASES, version, `${name}.gz`)));
  const { head, events, answers } = JSON.parse(unpack("expected.json").toString());
  let muster: Muster;
  beforeAll(async () => {
    muster = new Muster(await freePort());
    for (const name of ["log.db", "log.json"]) muster.write(`server/${name}`, unpack(name));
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
});
