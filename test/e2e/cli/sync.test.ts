import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { PayloadKind } from "../../../gen/muster/v1/spec_pb.js";
import { environmentPayload, newPayload, sendPayload } from "../../../infra/client/payloads.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, freePort, Muster, startMuster, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

describeBackEnds("run --sync", (backEnd) => {
  test("an array runs the code as it was submitted, from a backup, when the directory is gone", async () => {
    const first = await startMuster(await backEnd());
    onTestFinished(() => first.close());
    const results = first.path("results");
    mkdirSync(results);
    first.write("code/weights.bin", randomBytes(1_500_000));
    first.write(
      "code/trial.sh",
      `#!/bin/sh\nmkdir own && echo "$WORD $(wc -c < weights.bin)" > ${results}/$MUSTER_INDEX`,
      0o755,
    );
    const run = (...flags) =>
      first.cli(
        [
          "run",
          "--sync",
          "--detach",
          "--cpu",
          "500m",
          "--env",
          "WORD=submitted",
          ...flags,
          "--",
          "./trial.sh",
        ],
        { cwd: first.path("code") },
      );
    expect((await run("--array", "0-98", "--job-set", "sweep")).stderr).toContain("Sent 1.4MiB");
    expect((await run("--array", "99", "--job-set", "sweep")).stderr).toContain("already has this directory");
    first.write("code/trial.sh", "#!/bin/sh\nexit 1");
    const second = new Muster(await freePort(), await backEnd());
    onTestFinished(() => second.close());
    await first.ok(["backup", second.serverDir]);
    await first.server.stop();
    rmSync(first.path("code"), { recursive: true });

    if (second.logArgs.includes("--kafka")) await second.ok(["move-log", ...second.logArgs]);
    expect(existsSync(second.path("server/payloads.db"))).toBe(!second.logArgs.includes("--kafka"));
    await second.start();
    await second.ok(["cell", "resume", "--yes"]);
    await second.startAgent();
    await second.ok(["wait", "--job-set", "sweep"]);
    const lines = readdirSync(results).map((name) => readFileSync(`${results}/${name}`, "utf8"));
    expect(lines).toEqual(Array(100).fill("submitted 1500000\n"));
  }, 240_000);
});

describe("what a job is sent", () => {
  const muster = useMuster({ verb: "dev" });
  const listing = async (dir) =>
    (
      await muster.ok(["run", "--sync", "--quiet", "--", "find", ".", "-mindepth", "1"], {
        cwd: muster.path(dir),
      })
    )
      .split("\n")
      .sort();

  test("is the directory less what git ignores, in a repository or not", async () => {
    for (const name of ["a.py", "x.log", "kept.log", "data/big", "lib/b.py", "lib/x.tmp"])
      muster.write(`repo/${name}`, "");
    muster.write("repo/.gitignore", "*.log\r\ndata/\r\n");
    muster.write("repo/lib/.gitignore", "*.tmp");
    mkdirSync(muster.path("repo/out"));
    const sent = ["./.gitignore", "./a.py", "./lib", "./lib/.gitignore", "./lib/b.py", "./out"];
    expect(await listing("repo")).toEqual(sent);
    const git = (dir, ...args) => execFileSync("git", ["-C", muster.path(dir), ...args], { stdio: "pipe" });
    git("repo", "init");
    git("repo", "add", "--force", "kept.log");
    git("repo/lib", "init");
    expect(await listing("repo")).toEqual([...sent, "./kept.log"].sort());
    expect(await listing("repo/data")).toEqual(["./big"]);
  });

  test("may be more than one caller can have in flight", async () => {
    muster.write("heavy/data", randomBytes(70_000_000));
    const { env } = await person(muster, "ada");
    expect(
      await muster.ok(["run", "--sync", "--quiet", "--", "wc", "-c", "data"], {
        cwd: muster.path("heavy"),
        env,
      }),
    ).toBe("70000000 data");
  }, 240_000);

  test("is refused past its size, with the largest files", async () => {
    truncateSync(muster.write("large/model.pt", ""), 300 * 2 ** 20);
    expect(await muster.cli(["run", "--sync", "--", "true"], { cwd: muster.path("large") })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/limit is 256MiB.*model\.pt \(300MiB\)/),
    });
  });

  test("may be a script and an environment, which the node forgets when the job has ended", async () => {
    const payloads = [
      newPayload(PayloadKind.SCRIPT, Buffer.from('#!/bin/sh\necho "$KEY" | wc -c')),
      environmentPayload({ KEY: "hunter2" }),
    ];
    for (const payload of payloads) await sendPayload(muster.connection, payload);
    const id = await muster.submit('exec "$MUSTER_SCRIPT"', {
      spec: { payloads: payloads.map(({ ref }) => ref) },
    });
    await muster.untilState(id, JobState.SUCCEEDED);
    expect(await muster.output(id)).toBe("8\n");
    const finished = muster.path("server/agent/finished");
    const key = await eventually(() => readdirSync(finished).find((name) => name.startsWith(id)));
    const { assignment } = JSON.parse(readFileSync(`${finished}/${key}/pod.json`, "utf8"));
    expect(Buffer.from(assignment, "base64").toString()).not.toMatch(/hunter2|echo/);
  });
});

test.runIf(process.platform === "linux" && process.getuid() === 0)(
  "a user's copy is their own, and goes with the output",
  async () => {
    const muster = await startMuster();
    onTestFinished(() => muster.close());
    await muster.startAgent({ runAs: "nobody", args: ["--keep-output", "1s"] });
    muster.write("code/lib/a.txt", "sent\n");
    const script = "echo result >> a.txt && touch b && stat -c %U .. . a.txt && pwd";
    const output = await muster.ok(
      ["run", "--sync", "--quiet", "--workdir", "lib", "--", "sh", "-c", script],
      { cwd: muster.path("code") },
    );
    const lines = output.split("\n");
    expect(lines).toEqual(["nobody", "nobody", "nobody", expect.stringMatching(/muster-job-\w+\/lib$/)]);
    await eventually(() => !existsSync(lines[3]));
  },
);
