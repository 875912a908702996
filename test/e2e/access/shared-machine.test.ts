import { chmodSync, chownSync, mkdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { eventually, freePort, MUSTER, ROOT, useMuster } from "../../support/muster.js";

const isLinux = process.platform === "linux";
const muster = useMuster({ verb: "dev", args: ["--rainbow-secret", "hunter2"] });

test.runIf(isLinux)("secrets among the arguments do not stay in the list of processes", async () => {
  const run = muster.spawn([
    "run",
    "--env",
    "KEY=hunter2",
    "--cpu",
    "1m",
    "--",
    "sh",
    "-c",
    "echo up; exec sleep 600",
  ]);
  await run.printed(/^up$/m);
  const shown = [muster.server, run].map(({ pid }) =>
    readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", ""),
  );
  expect(shown).toEqual(["muster dev", "muster run"]);
});

test("dev keeps the admin token out of a file that others can read", async () => {
  const log = muster.write("dev.log", "", 0o644);
  const dev = `exec "$0" "$1" dev --dir other --listen 127.0.0.1:${await freePort()} 2> dev.log`;
  muster.spawnProgram("sh", ["-c", dev, process.execPath, MUSTER]);
  await eventually(() => readFileSync(log, "utf8").includes("/console/"));
  expect(readFileSync(log, "utf8")).not.toContain(
    readFileSync(muster.path("other/admin-token"), "utf8").trim(),
  );
});

test.runIf(isLinux && process.getuid() === 0)(
  "a directory that another user made first is refused",
  async () => {
    chmodSync(muster.dir, 0o755);
    mkdirSync(muster.path("planted"));
    chmodSync(muster.path("planted"), 0o777);
    chownSync(muster.path("planted"), 54321, 54321);
    const script = `import { lockDirectory } from "${ROOT}dist/infra/log/lock.js"; process.setuid(54322); lockDirectory("planted");`;
    const { stderr } = await muster.spawnProgram(process.execPath, ["--input-type=module", "-e", script])
      .exited;
    expect(stderr).toContain("planted belongs to another user");
  },
);

test("a run whose reader leaves does not pass for a success", async () => {
  const script = `set -o pipefail; "$0" "$1" run --quiet --cpu 1m -- sh -c 'seq 300000; exit 3' | head -1`;
  expect(await muster.spawnProgram("bash", ["-c", script, process.execPath, MUSTER]).exited).toEqual({
    code: 141,
    stdout: "1\n",
    stderr: "",
  });
});

test("updates of one queue at once all hold", async () => {
  const { queue: previous } = await muster.queues.getQueue({ name: "default" });
  const users = ["a", "b", "c", "d"];
  await Promise.all(users.map((user) => muster.ok(["queue", "update", "default", "--owner", user])));
  expect((await muster.queues.getQueue({ name: "default" })).queue.userOwners.toSorted()).toEqual(users);
  await expect(
    muster.queues.updateQueue({ previous, queue: { ...previous, cordoned: true } }),
  ).rejects.toThrow("has changed since it was read");
});
