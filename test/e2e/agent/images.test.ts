// Real containers, under a Podman of the test's own whose images are made from BusyBox.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, freePort, type Process, useMuster } from "../../support/muster.js";
import { busyboxRoot, copyPrograms, importImage, podmanAvailable, podmanIn } from "../../support/podman.js";
import { useUnixUser } from "../../support/unix-users.js";

const IMAGE = "localhost/muster-test-job:1";

describe.runIf(podmanAvailable)("a job with an image, on a plain agent", () => {
  const user = useUnixUser("box");
  const muster = useMuster();
  let env: NodeJS.ProcessEnv;
  let agent: Process;
  let groups: string[];
  const podman = (...args) =>
    execFileSync("podman", args, { env: { ...process.env, ...env }, encoding: "utf8" }).trim();
  const startAgent = async () => {
    agent = await muster.startAgent({ runAs: user.name, env: { ...env, MUSTER_RUNTIME: "" } });
    await eventually(async () => (await muster.nodes.listNodes({})).nodes[0].spec.labels["muster/runtime"]);
  };
  const run = (...args) => muster.cli(["run", "--image", IMAGE, ...args]);
  const start = async (script, ...flags) => {
    const id = await muster.ok(["run", "--image", IMAGE, "--detach", ...flags, "--", "sh", "-c", script]);
    await eventually(async () => (await muster.output(id)).includes("up"));
    return id;
  };

  beforeAll(async () => {
    chmodSync(muster.dir, 0o755);
    mkdirSync(muster.agentDir(), { recursive: true, mode: 0o700 });
    execFileSync("/usr/sbin/usermod", ["--append", "--groups", "users", user.name]);
    groups = execFileSync("id", ["-G", user.name], { encoding: "utf8" }).trim().split(" ");
    env = podmanIn(muster);
    const root = muster.path("image");
    busyboxRoot(root);
    // It asks for root in each way that an image can: as its user, by its groups, and with a setuid file.
    muster.write("image/etc/passwd", `root:x:0:0::/:/bin/sh\nme:x:${user.uid}:0::/:/bin/sh\n`);
    muster.write("image/etc/group", "root:x:0:me\ndisk:x:6:me\n");
    mkdirSync(`${root}/dev`);
    execFileSync("mknod", [`${root}/dev/zero`, "c", "1", "5"]);
    copyPrograms(root, "/usr/bin/id");
    chmodSync(`${root}/usr/bin/id`, 0o6755);
    const entry = ['ENTRYPOINT ["echo", "entry"]', 'CMD ["default"]'];
    importImage(env, root, IMAGE, "USER 0", "WORKDIR /etc", "ENV OF_IMAGE=yes", ...entry);
    chmodSync(`${root}/etc/group`, 0o666);
    importImage(env, root, `${IMAGE}-open`);
    muster.write("image/etc/group", `${groups[0]}:x:0:\n`);
    importImage(env, root, `${IMAGE}-groups`);
    execFileSync("mknod", [`${root}/null`, "c", "1", "3"]);
    importImage(env, root, `${IMAGE}-device`);
    await startAgent();
  });
  afterAll(() => void podman("rm", "--all", "--force", "--time=0"));

  test("runs as its user, with its variables and shared memory, and gives its exit code", async () => {
    const script = `pwd; /usr/bin/id -u; /usr/bin/id -G | tr ' ' '\\n' | sort | xargs; grep CapBnd /proc/self/status
      echo "$OF_IMAGE $X"; df -m /dev/shm | awk 'END {print $2}'; touch ~/file && cat; echo err >&2; exit 7`;
    const flags = ["--memory", "512Mi", "--env", "X=a 'b' $(c) #d"];
    const { code, stdout, stderr } = await run(...flags, "--", "sh", "-c", script);
    expect(stdout.split("\n")).toEqual([
      ...["/etc", `${user.uid}`, groups.toSorted().join(" "), "CapBnd:\t0000000000000000"],
      ...["yes a 'b' $(c) #d", "512", ""],
    ]);
    expect([code, stderr]).toEqual([7, expect.stringMatching(/^err$/m)]);
  });

  test("runs its entry point when it has no command, after its init containers", async () => {
    expect(await run()).toMatchObject({ code: 0, stdout: "entry default\n" });
    const container = (name, more) => ({ name, image: IMAGE, workingDir: ".", ...more });
    const lines = [{ name: "LINES", value: "a\nb" }];
    const pod = {
      initContainers: [
        container("first", { command: ["sh", "-c", 'echo "$LINES" >shared'], env: lines }),
        container("second", { command: ["cat", "shared"] }),
      ],
      containers: [container("main", { args: ["--user=0", "two words"] })],
      requests: { cpu: "1" },
    };
    const id = await muster.submit("", { spec: { pods: [pod] } });
    await muster.untilState(id, JobState.SUCCEEDED);
    expect(await muster.output(id)).toBe("a\nb\nentry --user=0 two words\n");
  });

  test("gets a working directory of the node only if its account can reach it", async () => {
    const [own, closed] = [muster.path("own"), muster.path("closed")];
    muster.write("closed/open/secret", "secret", 0o644);
    chmodSync(closed, 0o700);
    mkdirSync(`${own}/project`, { recursive: true });
    for (const dir of [own, `${own}/project`]) chownSync(dir, user.uid, 0);
    symlinkSync(`${closed}/open`, `${own}/link`);
    expect(await run("--workdir", `${own}/project`, "--", "sh", "-c", "seq 200000 | tee made")).toMatchObject(
      {
        code: 0,
        stdout: readFileSync(`${own}/project/made`, "utf8"),
      },
    );
    expect(statSync(`${own}/project/made`).uid).toBe(user.uid);
    const { code, stdout } = await run("--workdir", `${own}/link`, "--", "cat", "secret");
    expect([code === 0, stdout]).toEqual([false, ""]);
  });

  test("gets its copy of the directory under --sync", async () => {
    muster.write("code/main.sh", "echo synced");
    const args = ["run", "--image", IMAGE, "--sync", "--", "sh", "main.sh"];
    expect(await muster.ok(args, { cwd: muster.path("code") })).toBe("synced");
  });

  test("takes exec, outlives its agent, and has its grace period when it is cancelled", async () => {
    const trainer = "trap 'sleep 1; echo saved; exit' TERM; echo up; while :; do sleep 0.2; done";
    const id = await start(`sh -c "${trainer}"; echo went on`, "--grace", "60s");
    await agent.stop("SIGKILL");
    await startAgent();
    await eventually(() => muster.output(id));
    const inside = await muster.cli([
      "exec",
      id,
      "--",
      "sh",
      "-c",
      "echo $OF_IMAGE $(/usr/bin/id -u); exit 3",
    ]);
    expect(inside).toEqual({ code: 3, stdout: `yes ${user.uid}\n`, stderr: "" });
    await muster.ok(["cancel", id]);
    await muster.untilState(id, JobState.CANCELLED);
    await eventually(() => podman("ps", "--all", "--quiet") === "");
    expect(await muster.output(id)).toMatch(/^up\n(Terminated\n)?saved\n$/);
  });

  test("takes no exec if it could choose its groups, and is killed when its grace period is over", async () => {
    const id = await start("trap '' TERM; echo up; sleep 600", "--grace", "1s", "--image", `${IMAGE}-open`);
    expect((await muster.cli(["exec", id, "--", "true"])).stderr).toMatch(/lets a job change .etc.group/);
    await muster.ok(["cancel", id]);
    await eventually(() => podman("ps", "--all", "--quiet") === "");
  });

  test("is killed past its memory", async () => {
    const id = await start("echo up; tail /dev/zero", "--memory", "32Mi");
    const { failure } = await muster.untilState(id, JobState.FAILED);
    expect(failure).toMatchObject({ cause: Cause.OUT_OF_MEMORY, message: expect.stringMatching(/32Mi/) });
  });

  test("fails with the reason if its image cannot be pulled, is no registry's, or claims a group or device", async () => {
    const failure = async (image) => (await muster.cli(["run", `--image=${image}`, "--", "true"])).stderr;
    expect(await failure("no-such")).toMatch(/"no-such" could not be pulled: .*short-name/);
    expect(await failure(`${IMAGE}-groups`)).toMatch(/would put the job in group 0/);
    expect(await failure(`${IMAGE}-device`)).toMatch(/device file outside .dev/);
    for (const image of ["dir:etc", "--privileged", "oci-archive:/root/x.tar"])
      expect(await failure(image)).toMatch(/not an image of a registry/);
  });

  test("runs under dev", async () => {
    const file = muster.write(
      "job.yaml",
      `jobs: [{ podSpec: { containers: [{ name: a, image: "${IMAGE}", args: [dev], resources: { limits: { cpu: 1, memory: 64Mi } } }] } }]`,
    );
    const args = [
      "dev",
      "--exit",
      "--dir",
      muster.path("dev"),
      "--listen",
      `127.0.0.1:${await freePort()}`,
      file,
    ];
    expect(await muster.ok(args, { env: { ...env, MUSTER_RUNTIME: "" } })).toContain("entry dev");
  });

  test("leaves no container behind", () => {
    expect(podman("ps", "--all", "--quiet")).toBe("");
  });
});
