import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { openBench, sh } from "../testing/bench.js";

afterEach(() => vi.unstubAllEnvs());

const variables = (stdout) => Object.fromEntries(stdout.split("\n").map((line) => line.split(/=(.*)/, 2)));
const printEnv = (more = {}) => ({ containers: [{ name: "main", command: ["env"], ...more }] });

describe("a pod", () => {
  test("gives its exit code, its streams apart and its last lines", async () => {
    const bench = await openBench();
    const { exit, stdout, stderr } = await bench.run(
      "echo out; echo err >/dev/stderr; echo more >/dev/stderr; exit 3",
    );
    expect({ stdout, stderr }).toEqual({ stdout: "out\n", stderr: "err\nmore\n" });
    expect(exit).toMatchObject({ cause: Cause.EXIT_CODE, exitCode: 3, message: "exited with code 3" });
    expect(exit.outputTail.split("\n").sort()).toEqual(["err", "more", "out"]);
    expect((await bench.run("true")).exit).toMatchObject({ cause: Cause.UNSPECIFIED, exitCode: 0 });
  });

  test.each([
    ["kill -SEGV $$", 139, "SIGSEGV"],
    ["kill -INT $$", 130, "SIGINT"],
    ["kill -35 $$", 163, ""],
    ["kill 0", 143, "SIGTERM"],
    ["kill -KILL 0", 137, "SIGKILL"],
  ])("that runs `%s` fails with %i", async (script, exitCode, signal) => {
    const { exit, all } = await (await openBench()).run(`ulimit -c 0; ${script}`);
    expect(exit).toMatchObject({ cause: Cause.EXIT_CODE, exitCode, containers: [{ signal }] });
    expect(all).toBe("");
  });

  test("gets any argument and value exactly as given", async () => {
    const bench = await openBench();
    const unit = fc.constantFrom(..."'\"\\$`\n\r\t *?(){};&|<>#~!=-aé😀");
    const text = fc.string({ unit, maxLength: 12 });
    const print =
      "process.stdout.write(JSON.stringify([process.argv.slice(1), process.env.A, process.env['b.c']]))";
    const property = fc.asyncProperty(fc.array(text, { minLength: 8 }), text, async (args, value) => {
      const env = ["A", "b.c"].map((name) => ({ name, value }));
      const command = [process.execPath, "-e", print, "--"];
      const { stdout } = await bench.run({ containers: [{ name: "main", command, args, env }] });
      expect(JSON.parse(stdout)).toEqual([args, value, value]);
    });
    await fc.assert(property, { numRuns: 8 });
  });

  test("gets a clean environment, in which its own variables win", async () => {
    vi.stubEnv("MUSTER_TOKEN", "secret");
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "secret");
    const bench = await openBench();
    const given = ["MUSTER_JOB_ID", "MUSTER_RANK"].map((name) => ({ name, value: "server" }));
    const pod = printEnv({ env: [{ name: "MUSTER_RANK", value: "job" }] });
    const { stdout } = await bench.run(pod, { env: given });
    expect(stdout).not.toContain("secret");
    expect(variables(stdout)).toMatchObject({
      MUSTER_JOB_ID: "server",
      MUSTER_RANK: "job",
      CUDA_VISIBLE_DEVICES: "",
    });
    expect(variables(stdout)).not.toHaveProperty("RANK");
  });

  test("has $(NAME) expanded only if it came from a Kubernetes spec", async () => {
    const bench = await openBench();
    const env = [
      { name: "A", value: "a" },
      { name: "B", value: "$(A)b" },
    ];
    const containers = [{ name: "main", command: ["echo", "$(B) $$(B) $(C)"], env }];
    expect((await bench.run({ containers })).stdout).toBe("$(B) $$(B) $(C)\n");
    expect((await bench.run({ containers, kubernetesSpec: Uint8Array.of(0) })).stdout).toBe("ab $(B) $(C)\n");
  });

  test("runs its init containers in turn, then the others side by side, in one directory", async () => {
    const bench = await openBench();
    const { stdout, exit } = await bench.run({
      initContainers: [sh("echo 1 >f", { name: "i" }), sh("echo 2 >>f; mkdir made", { name: "j" })],
      containers: [
        sh(`${bench.gate()}; cat ../f`, { name: "a", workingDir: "made" }),
        sh(`touch ${bench.dir}/gate; exit 4`, { name: "b" }),
      ],
    });
    expect(stdout).toBe("1\n2\n");
    expect(exit).toMatchObject({ exitCode: 4, message: 'container "b" exited with code 4' });
    expect(exit.containers.map(({ name }) => name).sort()).toEqual(["a", "b", "i", "j"]);
  });

  test("goes no further than a failed init container", async () => {
    const bench = await openBench();
    const { all, exit } = await bench.run({ initContainers: [sh("exit 2")], containers: [sh("echo ran")] });
    expect([all, exit.exitCode]).toEqual(["", 2]);
  });

  test("says that its image was not used, and where its ports are", async () => {
    const bench = await openBench({ ignoreImages: true });
    const spec = { exposures: [{ ports: [8080] }] };
    const { start } = await bench.run({ containers: [sh("true", { image: "alpine" })] }, { spec });
    expect(start.notes).toEqual(['the image "alpine" was not used: the command ran on the host']);
    expect(start.addresses).toEqual({ 8080: "here:8080" });
  });

  test.each([
    [{ containers: [sh("true")], needsKubernetes: ['volume "data"'] }, /volume "data".*Kubernetes/],
    [{ containers: [{ name: "c", image: "nginx", args: ["x"] }] }, /"c" has no command.*"nginx"/],
    [{ containers: [sh("true", { workingDir: "/no/such" })] }, /directory "\/no\/such" does not exist/],
    [{ containers: [sh("true", { workingDir: "/etc/passwd" })] }, /cannot be entered/],
    [{ containers: [{ command: ["no-such"] }] }, /"no-such" was not found in the job's PATH/],
    [{ containers: [{ command: ["/etc/passwd"] }] }, /not an executable file/],
    [{ containers: [sh("a\0b")] }, /NUL/],
    [{ containers: [sh("true")], requests: { "nvidia.com/gpu": "99" } }, /needs 99 GPUs/],
  ])("cannot start as %j", async (pod, reason) => {
    const { exit } = await (await openBench({ ignoreImages: true })).run(pod);
    expect(exit).toMatchObject({ cause: Cause.CANNOT_START, message: expect.stringMatching(reason) });
    expect(exit.exitCode).toBeUndefined();
  });
});

test("no two pods hold one GPU, and a replaced pod's are handed on only when it is gone", async () => {
  vi.stubEnv("CUDA_VISIBLE_DEVICES", "4,5,7");
  const bench = await openBench();
  const env = [{ name: "CUDA_VISIBLE_DEVICES", value: "0" }];
  const pod = (count, script) => ({
    containers: [sh(script, { env })],
    requests: { "nvidia.com/gpu": count },
  });
  const first = bench.start(pod("2", "sleep 600"));
  expect((await bench.started(first)).gpus).toEqual(["4", "5"]);
  expect((await bench.run(pod("1", "echo $CUDA_VISIBLE_DEVICES"))).stdout).toBe("7\n");
  bench.stop(first, true);
  expect((await bench.run(pod("3", "echo $CUDA_VISIBLE_DEVICES"))).stdout).toBe("4,5,7\n");
});

test("rank 0 picks the rendezvous, and every rank is told of it", async () => {
  const bench = await openBench();
  const leader = await bench.run(printEnv(), { worldSize: 2 });
  const { rendezvous } = leader.start;
  const follower = await bench.run(printEnv(), { worldSize: 2, rank: 1, rendezvous });
  const shared = {
    MUSTER_LEADER_HOST: "here",
    MASTER_ADDR: "here",
    MASTER_PORT: `${rendezvous.port}`,
    WORLD_SIZE: "2",
  };
  expect(rendezvous.port).toBeGreaterThan(0);
  expect(variables(leader.stdout)).toMatchObject({ ...shared, RANK: "0" });
  expect(variables(follower.stdout)).toMatchObject({ ...shared, RANK: "1" });
  expect(follower.start.rendezvous).toBeUndefined();
});

test("a hook adds variables, is given them back on adoption, and is told of the end", async () => {
  const hook = { attach: vi.fn(async () => ({ PORT: "7" })), detach: vi.fn() };
  const bench = await openBench({ hooks: [hook] });
  const ref = bench.start(`echo $PORT; ${bench.gate()}`);
  await bench.printed(ref, "7");
  await bench.executor.close();
  await bench.open();
  expect(hook.attach).toHaveBeenLastCalledWith(expect.objectContaining({ ref }), process.getuid(), {
    PORT: "7",
  });
  hook.detach.mockClear();
  bench.release();
  await bench.exited(ref);
  expect(hook.detach).toHaveBeenCalledWith(ref);
});

describe("output", () => {
  test("keeps the order of the two streams, and can be read after the pod is forgotten", async () => {
    const bench = await openBench();
    const ref = bench.start(`echo 1 >&2; ${bench.gate("1")}; echo 2; ${bench.gate("2")}; echo 3 >&2`);
    for (const step of ["1", "2"]) {
      await bench.printed(ref, step);
      bench.release(step);
    }
    await bench.exited(ref);
    bench.ledger.forget(bench.executor, ref);
    expect((await bench.output(ref)).all).toBe("1\n2\n3\n");
    expect(readdirSync(join(bench.dir, "pods"))).toEqual([]);
  });

  test("is waited for, even where it has no newline", async () => {
    const bench = await openBench();
    const ref = bench.start(`${bench.gate("1")}; printf 50%%; ${bench.gate("2")}`);
    const patience = new AbortController().signal;
    const first = bench.executor.readOutput(ref, 0n, patience);
    bench.release("1");
    const { chunks, cursor, complete } = await first;
    expect([chunks[0].data.toString(), complete]).toEqual(["50%", false]);
    const second = bench.executor.readOutput(ref, cursor, patience);
    writeFileSync(join(bench.dir, "2"), "");
    expect(await second).toMatchObject({ chunks: [], complete: true });
  });

  test("is capped by keeping the tail", async () => {
    const bench = await openBench({ outputLimitBytes: 400_000 });
    const { stdout, stderr, truncated, exit } = await bench.run("echo early >&2; seq 500000; exit 1");
    const whole = Array.from({ length: 500_000 }, (_, index) => `${index + 1}\n`).join("");
    expect([truncated, stderr, whole.endsWith(stdout)]).toEqual([true, "early\n", true]);
    expect(stdout.length).toBeGreaterThanOrEqual(400_000);
    expect(stdout.length).toBeLessThanOrEqual(500_000);
    expect(exit.outputTail).toMatch(/499999\n500000/);
  });
});
