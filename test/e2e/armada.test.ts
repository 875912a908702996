import { create, toJson } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "vitest";
import { Cause } from "../../gen/armada/event_pb.js";
import { JobState as ArmadaState } from "../../gen/armada/job_pb.js";
import { Submit } from "../../gen/armada/submit_pb.js";
import { PodSpecSchema } from "../../gen/k8s.io/core/pod_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { newQueue, podSpec, refusalOf, waiting } from "../support/armada.js";
import { describeBackEnds } from "../support/back-ends.js";
import { useMuster } from "../support/muster.js";

const START = ["submitted", "queued", "leased", "pending", "running"];
const kinds = (events) => events.map(({ kind }) => kind);
const sleeping = () => ({ podSpec: podSpec("sleep 600") });

describeBackEnds("Armada's Submit and Event services", (backEnd) => {
  const muster = useMuster(backEnd);
  const stateOf = async (jobId) => JobState[(await muster.jobs.getJob({ jobId })).state];
  beforeAll(async () => {
    await muster.startAgent();
  });

  test("a queue is created once, replaced whole, and deleted only when it is idle", async () => {
    const settings = {
      priorityFactor: 2,
      userOwners: ["ada"],
      groupOwners: ["ml"],
      resourceLimits: { cpu: 0.5 },
    };
    const { api, queue: name, submit } = await newQueue(muster, settings);
    const read = await api.getQueue({ name });
    expect(read).toMatchObject({
      ...settings,
      permissions: [{ subjects: [{ name: "ada" }, { name: "ml" }] }],
    });
    await api.updateQueue(read);
    expect(await api.getQueue({ name })).toEqual(read);
    expect(await refusalOf(api.createQueue(read))).toMatch(/^AlreadyExists/);
    expect(await refusalOf(api.updateQueue({ name }))).toBe(
      "InvalidArgument: priorityFactor: must be at least 1, not 0",
    );
    await api.updateQueue({ name, priorityFactor: 3 });
    expect(await api.getQueue({ name })).toMatchObject({
      priorityFactor: 3,
      userOwners: [],
      resourceLimits: {},
    });

    const [jobId] = await submit([waiting()]);
    expect(await refusalOf(api.deleteQueue({ name }))).toMatch(/^FailedPrecondition/);
    await api.cancelJobs({ jobId });
    await api.deleteQueue({ name });
    await api.deleteQueue({ name });
    expect(await refusalOf(api.getQueue({ name }))).toMatch(/^NotFound/);
    expect(await refusalOf(api.updateQueue(read))).toMatch(/^NotFound/);
    expect(await refusalOf(submit([waiting()]))).toBe(`NotFound: queue: queue "${name}" does not exist`);
  });

  test("in a batch of queues, each succeeds or fails by itself", async () => {
    const { api, queue } = await newQueue(muster);
    const queues = [queue, `${queue}-2`].map((name) => ({ name, priorityFactor: 4 }));
    const { failedQueues } = await api.createQueues({ queues });
    expect(failedQueues).toMatchObject([
      { queue: { name: queue }, error: expect.stringContaining("already exists") },
    ]);
    expect((await api.getQueue({ name: `${queue}-2` })).priorityFactor).toBe(4);
  });

  test("a job's events run in order to success, and give back what was submitted", async () => {
    const { queue, submit, story } = await newQueue(muster);
    const spec = podSpec('echo "$ARMADA_QUEUE $ARMADA_JOB_ID"', {}, { dnsPolicy: "Default" });
    const [id] = await submit([{ podSpec: spec, priority: 0.5, labels: { output: "runs/{JobId}" } }]);
    const events = await story(id, "succeeded");
    expect(kinds(events)).toEqual([...START, "succeeded"]);
    const { job } = events[0];
    expect(job).toMatchObject({
      id,
      queue,
      namespace: "default",
      priority: 0.5,
      labels: { output: `runs/${id}` },
    });
    expect(toJson(PodSpecSchema, job.podSpec)).toEqual(toJson(PodSpecSchema, create(PodSpecSchema, spec)));
    expect(events.at(-1)).toMatchObject({ queue, jobSetId: "set", clusterId: "local", nodeName: "node-1" });
    expect(await muster.output(id)).toBe(`${queue} ${id}\n`);
  });

  test("a failure carries the exit code, the cause and the last output", async () => {
    const { submit, story } = await newQueue(muster);
    const [mistaken, exits, late, mounts] = await submit([
      { podSpec: podSpec("exit 2") },
      { podSpec: podSpec("echo loss is NaN; exit 3") },
      { podSpec: podSpec("sleep 600", {}, { activeDeadlineSeconds: 1n }) },
      { podSpec: podSpec("true", {}, { volumes: [{ name: "data", volumeSource: { emptyDir: {} } }] }) },
    ]);
    expect((await story(exits, "failed")).at(-1)).toMatchObject({
      containerStatuses: [{ name: "main", exitCode: 3 }],
      exitCodes: { main: 3 },
      failureCategory: "uncategorized",
      reason: expect.stringContaining("loss is NaN"),
    });
    expect((await story(mistaken, "failed")).at(-1).failureCategory).toBe("user_error");
    expect((await story(late, "failed")).at(-1)).toMatchObject({
      cause: Cause.DeadlineExceeded,
      failureCategory: "internal",
      failureSubcategory: "active-deadline",
    });
    expect((await story(mounts, "failed")).at(-1).reason).toContain('volume "data"');
  });

  test("each pod of a job reports itself, and an exposed port gets an address", async () => {
    const { submit, story, events } = await newQueue(muster);
    const podSpecs = [podSpec("true", { ports: [{ containerPort: 5050 }] }), podSpec("true")];
    const [id] = await submit([{ podSpecs, ingress: [{ ports: [5050] }] }]);
    const running = (await story(id, "succeeded")).filter(({ kind }) => kind === "running");
    expect(running.map(({ podNumber }) => podNumber).sort()).toEqual([0, 1]);
    expect((await events()).filter(({ kind }) => kind === "ingressInfo")).toMatchObject([
      { podNumber: 0, ingressAddresses: { 5050: expect.stringMatching(/:5050$/) } },
    ]);
  });

  test("one bad item refuses the request, names its field and stores nothing", async () => {
    const { submit, events } = await newQueue(muster);
    const twins = { containers: [...podSpec("true").containers, ...podSpec("true").containers] };
    expect(await refusalOf(submit([waiting(), { podSpecs: [twins] }]))).toBe(
      'InvalidArgument: jobRequestItems[1].podSpecs[0].containers[1].name: two containers are named "main"',
    );
    expect(await refusalOf(submit([waiting(), {}]))).toMatch(
      /^InvalidArgument: jobRequestItems\[1\]\.podSpec: /,
    );
    expect(await refusalOf(submit([waiting()], ""))).toBe("InvalidArgument: jobSetId: is required");
    expect(await events()).toEqual([]);
    expect(await refusalOf(events({ errorIfMissing: true }))).toMatch(/^NotFound: job set "set"/);
  });

  test("a client id gives one job in its queue, however the repeats arrive", async () => {
    const { submit, events } = await newQueue(muster);
    const item = { ...waiting(), clientId: "once" };
    const ids = (await Promise.all([submit([item, item]), submit([item]), submit([item])])).flat();
    expect(new Set([...ids, ...(await submit([item], "other"))]).size).toBe(1);
    expect(kinds(await events())).toEqual(["submitted", "queued"]);
    expect(await (await newQueue(muster)).submit([item])).not.toEqual([ids[0]]);
  });

  test("cancel, reprioritize and preempt reach only what they name", async () => {
    const { api, queue, submit, story } = await newQueue(muster);
    const set = { queue, jobSetId: "set" };
    const [one, two, three, queued] = await submit([sleeping(), sleeping(), sleeping(), waiting()]);
    const [other] = await submit([waiting()], "other");
    for (const id of [one, two, three]) await story(id, "running");
    expect((await api.getQueueInfo({ name: queue })).activeJobSets).toMatchObject([
      { name: "other", queuedJobs: 1, leasedJobs: 0 },
      { name: "set", queuedJobs: 1, leasedJobs: 3 },
    ]);

    const changed = await api.reprioritizeJobs({ jobIds: [one, "unknown"], newPriority: 2.5 });
    expect(changed.reprioritizationResults).toEqual({ [one]: "" });
    expect(await refusalOf(api.cancelJobs({ ...set, jobId: other }))).toMatch(/^NotFound/);
    expect(await refusalOf(api.cancelJobs({ queue }))).toMatch(/^InvalidArgument: jobSetId/);
    expect((await api.cancelJobs({ ...set, jobIds: [""] })).cancelledIds).toEqual([]);
    expect((await api.cancelJobs({ jobId: one, reason: "typo" })).cancelledIds).toEqual([one]);
    expect((await story(one, "cancelled")).slice(START.length)).toMatchObject([
      { kind: "reprioritizing" },
      { kind: "reprioritized", newPriority: 2.5 },
      { kind: "cancelling", reason: "typo" },
      { kind: "cancelled", reason: "typo", requestor: "admin" },
    ]);

    const { preemptionResults } = await api.preemptJobs({ ...set, jobIds: [two, queued] });
    expect(preemptionResults).toEqual({ [two]: "", [queued]: "the job is not running" });
    expect(kinds(await story(two, "failed"))).toEqual([...START, "preempting", "preempted", "failed"]);

    await api.cancelJobSet({ ...set, filter: { states: [ArmadaState.QUEUED] } });
    expect([await stateOf(queued), await stateOf(three)]).toEqual(["CANCELLED", "RUNNING"]);
    expect((await api.cancelJobs(set)).cancelledIds).toEqual([three]);
    expect(await stateOf(other)).toBe("QUEUED");
  });

  test("a watch may begin before its set, and resumes after any of its messages", async () => {
    const { submit, events } = await newQueue(muster);
    const early = events({}, ({ kind }) => kind === "failed");
    await submit([{ podSpec: podSpec("exit 1") }]);
    const all = await early;
    for (const [index, { id }] of all.entries())
      expect(await events({ fromMessageId: id })).toEqual(all.slice(index + 1));
    expect(await refusalOf(events({ fromMessageId: "17:0" }))).toMatch(/^InvalidArgument: fromMessageId/);
  });

  test("a job from another door is seen as an Armada job", async () => {
    const { queue, story } = await newQueue(muster);
    const [{ job }] = await story(await muster.submit("true", { queue, jobSet: "set" }), "submitted");
    expect(job.podSpec.containers).toMatchObject([
      { name: "main", resources: { limits: { cpu: { string: "100m" } } } },
    ]);
  });

  test("only health needs no token", async () => {
    const api = muster.connectAs().client(Submit);
    expect((await api.health({})).status).toBe(1);
    expect(await refusalOf(api.getQueue({ name: "default" }))).toMatch(/^Unauthenticated/);
  });
});
