import { beforeAll, expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, useMuster } from "../../support/muster.js";

const sh = (script, more = {}) => ({ name: "main", command: ["sh", "-c", script], ...more });
const podOf = (script, more = {}) => ({ containers: [sh(script)], requests: { cpu: "100m" }, ...more });

describeBackEnds("an agent's jobs", (backEnd) => {
  const muster = useMuster(backEnd);
  const submit = (...pods) => muster.submit("", { spec: { pods } });

  beforeAll(() =>
    muster.startAgent({
      args: ["--advertise", "127.0.0.1", "--output-limit", "64Ki", "--label", "disk=nvme"],
      env: { MUSTER_TOKEN: muster.token, CUDA_VISIBLE_DEVICES: "2,3" },
    }),
  );

  test("run on a node that has what the agent was given", async () => {
    const { nodes } = await muster.nodes.listNodes({});
    expect(nodes[0].spec).toMatchObject({
      resources: { cpu: "8", memory: "8Gi", "nvidia.com/gpu": "2", "ephemeral-storage": expect.any(String) },
      labels: { disk: "nvme" },
    });
  });

  test("give their exit code and last lines", async () => {
    const job = await muster.untilEnded(await muster.submit("echo loss is NaN >&2; exit 3"));
    expect(job).toMatchObject({ state: JobState.FAILED, exitCode: 3, failure: { cause: Cause.EXIT_CODE } });
    expect(job.runs[0].pods[0].exit.outputTail).toBe("loss is NaN");
  });

  test("know who they are, and not the agent's token", async () => {
    const { id } = await muster.untilState(await muster.submit("env"), JobState.SUCCEEDED);
    const output = await muster.output(id);
    expect(output.split("\n")).toEqual(
      expect.arrayContaining([`MUSTER_JOB_ID=${id}`, "CUDA_VISIBLE_DEVICES="]),
    );
    expect(output).not.toContain(muster.token);
  });

  test("take turns at the GPUs", async () => {
    const script = `held=${muster.path("gpu")}$CUDA_VISIBLE_DEVICES; mkdir $held && sleep 0.2 && rmdir $held`;
    const pod = podOf(script, { requests: { "nvidia.com/gpu": "1" } });
    const ids = await Promise.all(Array.from({ length: 6 }, () => submit(pod)));
    const jobs = await Promise.all(ids.map((id) => muster.untilState(id, JobState.SUCCEEDED)));
    expect(new Set(jobs.map(({ runs }) => runs[0].pods[0].start.gpus.join()))).toEqual(new Set(["2", "3"]));
  });

  test("find their gang's leader", async () => {
    const pod = podOf('echo "$MUSTER_RANK $MUSTER_LEADER_HOST:$MASTER_PORT"');
    const { id, runs } = await muster.untilState(await submit(pod, pod), JobState.SUCCEEDED);
    const { port } = runs[0].pods[0].start.rendezvous;
    const lines = (await muster.output(id)).trim().split("\n").sort();
    expect(lines).toEqual([`0 127.0.0.1:${port}`, `1 127.0.0.1:${port}`]);
  });

  test("are sent SIGTERM on cancel", async () => {
    const script = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done";
    const id = await submit(podOf(script, { graceSeconds: 600 }));
    await eventually(async () => (await muster.output(id)).includes("ready"));
    await muster.jobs.cancelJobs({ selector: { jobIds: [id] } });
    await muster.untilState(id, JobState.CANCELLED);
    expect(await muster.output(id)).toContain("saved");
  });

  test("end at their deadline", async () => {
    const job = await muster.untilEnded(await submit(podOf("sleep 600", { deadlineSeconds: 1 })));
    expect(job).toMatchObject({ state: JobState.FAILED, failure: { cause: Cause.DEADLINE } });
  });

  test("fail once, with the reason, if they cannot start", async () => {
    const pods = [{ containers: [sh("true", { workingDir: "/no/such" })], requests: { cpu: "100m" } }];
    const job = await muster.untilEnded(await muster.submit("", { spec: { pods, retries: 3 } }));
    expect(job.failure).toMatchObject({
      cause: Cause.CANNOT_START,
      message: expect.stringContaining("/no/such"),
    });
    expect(job.runs).toHaveLength(1);
  });

  test("keep the tail of a long output", async () => {
    const { id } = await muster.untilState(await muster.submit("seq 200000"), JobState.SUCCEEDED);
    const { code, stdout, stderr } = await muster.cli(["logs", id]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/199999\n200000\n$/);
    expect(stdout.length).toBeLessThanOrEqual(80 * 1024);
    expect(stderr).toMatch(/dropped/);
  });

  test("are not given to an agent with a wrong token, which says so and exits", async () => {
    const { code, stderr } = await muster.cli([
      "agent",
      "--dir",
      muster.agentDir("other"),
      "--token",
      "wrong",
    ]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/refused this agent.*token/)]);
  });
});
