import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { NodeState } from "../../gen/muster/v1/node_service_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { BEYOND_BASELINE, ORDINARY } from "../../infra/agent/kubernetes/testing/pods.js";
import { Kubernetes } from "../support/kubernetes.js";
import { eventually, type Process, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const PODS = "/api/v1/namespaces/default/pods";
const muster = useMuster();
const kube = new Kubernetes();
let agent: Process;

const nodeNamed = async (name) =>
  (await muster.nodes.listNodes({})).nodes.find(({ spec }) => spec.name === name);
const agentFlags = () => [
  "agent",
  "--executor",
  "kubernetes",
  "--kubeconfig",
  kube.agentConfig,
  "--dir",
  muster.agentDir(),
];

async function startAgent(...more) {
  agent = muster.spawn([
    ...agentFlags(),
    "--node-selector",
    "pool=batch",
    "--label",
    "site=cloud",
    "--ingress-domain",
    "jobs.test",
    "--allow",
    "hostPath=/data",
    ...more,
  ]);
  await agent.printed("connected to the server");
}

beforeAll(async () => {
  await kube.start();
  for (const name of ["a", "b"])
    await kube.addNode(name, { cpu: "8", memory: "8Gi", "nvidia.com/gpu": "2" }, { pool: "batch" });
  await kube.addNode("web", { cpu: "8", memory: "8Gi" });
  await startAgent();
});
afterAll(() => kube.close());

const resources = { requests: { cpu: "100m", memory: "64Mi" }, limits: { cpu: "100m", memory: "64Mi" } };
const podSpec = (container = {}, more = {}) => ({
  containers: [{ name: "main", image: "busybox", resources, ...container }],
  ...more,
});

async function submit(job = {}, options = {}) {
  const file = {
    queue: "default",
    jobSetId: "k",
    jobs: ["podSpecs" in job ? job : { podSpec: podSpec(), ...job }],
  };
  return muster.ok(["submit", muster.write(`${crypto.randomUUID()}.json`, JSON.stringify(file))], options);
}

/** Waits until the real scheduler has bound the pod, and gives what its kubelet would do. */
async function podOf(id, { attempt = 1, index = 0, bound = true } = {}) {
  const name = `muster-${id}-${attempt}-${index}`;
  const path = `${PODS}/${name}`;
  const object = await eventually(async () => {
    const pod = await kube.api.call("GET", path);
    return (!bound || !!pod.spec.nodeName) && pod;
  });
  const set = (phase, state, more = {}) =>
    kube.setStatus(path, { phase, containerStatuses: [{ name: "main", image: "busybox", state }], ...more });
  return {
    name,
    path,
    object,
    wait: (reason, message) => set("Pending", { waiting: { reason, message } }),
    run: (podIP = "127.0.0.9") => set("Running", { running: {} }, { podIP, podIPs: [{ ip: podIP }] }),
    exit: (exitCode, reason = "", more = {}) =>
      set(exitCode ? "Failed" : "Succeeded", { terminated: { exitCode, reason } }, more),
    terminating: () =>
      eventually(async () => (await kube.api.call("GET", path)).metadata.deletionGracePeriodSeconds),
    release: () => kube.api.remove(path, { gracePeriodSeconds: 0 }),
    gone: () => eventually(async () => !(await kube.api.find(path))),
  };
}

async function running(job = {}) {
  const id = await submit(job);
  const pod = await podOf(id);
  await pod.run();
  return { id, pod, job: await muster.untilState(id, JobState.RUNNING) };
}

const variablesOf = ({ spec }) =>
  Object.fromEntries(spec.containers[0].env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]));

test("the chosen nodes are offered, less what other pods hold", async () => {
  expect(await nodeNamed("web")).toBeUndefined();
  expect(await nodeNamed("a")).toMatchObject({
    state: NodeState.READY,
    spec: {
      executor: "kubernetes",
      labels: { pool: "batch" },
      resources: { cpu: "8", memory: "8Gi", "nvidia.com/gpu": "2" },
    },
  });
  const container = { name: "c", image: "x", resources: { limits: { cpu: "1500m", "nvidia.com/gpu": "2" } } };
  await kube.api.call("POST", PODS, {
    metadata: { name: "other" },
    spec: { nodeName: "a", containers: [container] },
  });
  await expect
    .poll(async () => (await nodeNamed("a")).spec.resources, { timeout: 60_000 })
    .toEqual({ cpu: "6500m", memory: "8Gi" });
  expect((await nodeNamed("a")).spec.maxPods).toBe(109);

  const taints = [{ key: "repair", value: "disk", effect: "NoSchedule" }];
  await kube.patchNode("a", { unschedulable: true, taints });
  await kube.setStatus(`${PODS}/other`, { phase: "Succeeded" });
  await expect
    .poll(async () => (await nodeNamed("a")).spec, { timeout: 60_000 })
    .toMatchObject({ unschedulable: true, taints, resources: { cpu: "8" } });
  await kube.patchNode("a", { unschedulable: false, taints: [] });
  await eventually(async () => !(await nodeNamed("a")).spec.unschedulable);
});

describe.concurrent("a job", () => {
  test("reaches Kubernetes whole, gives its output, succeeds, and leaves no pod", async ({ expect }) => {
    const container = {
      args: ["$(MUSTER_RANK)"],
      env: [{ name: "KEY", valueFrom: { secretKeyRef: { name: "keys", key: "k" } } }],
      securityContext: { runAsUser: 0, allowPrivilegeEscalation: false },
      livenessProbe: { httpGet: { port: 80 } },
    };
    const more = {
      volumes: [{ name: "shm", emptyDir: { medium: "Memory", sizeLimit: "1Gi" } }],
      automountServiceAccountToken: false,
    };
    const { id, pod, job } = await running({
      podSpec: podSpec(container, more),
      labels: { team: "vision" },
      annotations: { note: "for {JobId}" },
    });
    const { env: _, ...rest } = container;
    expect(pod.object).toMatchObject({
      metadata: {
        labels: { team: "vision", "muster/job-id": id },
        annotations: { note: `for ${id}`, "muster/queue": "default" },
      },
      spec: { ...podSpec(rest, more), restartPolicy: "Never", nodeName: job.runs[0].pods[0].node.name },
    });
    expect(variablesOf(pod.object)).toMatchObject({ MUSTER_JOB_ID: id, KEY: container.env[0].valueFrom });

    const following = muster.spawn(["logs", "--follow", id]);
    kube.print(pod.name, "same\n", "same\n");
    await following.printed("same\nsame\n");
    kube.print(pod.name, "same\n", "né end");
    await pod.exit(0);
    expect((await muster.untilState(id, JobState.SUCCEEDED)).exitCode).toBe(0);
    await pod.gone();
    expect((await following.exited).stdout).toBe("same\nsame\nsame\nné end");
    expect(await muster.output(id)).toBe("same\nsame\nsame\nné end");
  });

  test("from `muster run` keeps its dollars, and fails with its exit code and last lines", async ({
    expect,
  }) => {
    const id = await muster.ok([
      "run",
      "-d",
      "--image",
      "busybox",
      "--selector",
      "site=cloud",
      "--gpus",
      "1",
      "--",
      "sh",
      "-c",
      "echo $$ $(HOME)",
    ]);
    const pod = await podOf(id);
    const { command, args = [], resources } = pod.object.spec.containers[0];
    expect([...command, ...args]).toEqual(["sh", "-c", "echo $$$$ $$(HOME)"]);
    expect(resources.limits).toEqual({ cpu: "1", "nvidia.com/gpu": "1" });
    expect(pod.object.spec.volumes).toContainEqual({ name: "shm", emptyDir: { medium: "Memory" } });
    expect(pod.object.spec.containers[0].volumeMounts).toContainEqual({ name: "shm", mountPath: "/dev/shm" });
    kube.print(pod.name, "loss is NaN\n");
    await pod.exit(3, "Error");
    const job = await muster.untilState(id, JobState.FAILED);
    expect(job).toMatchObject({ exitCode: 3, failure: { cause: Cause.EXIT_CODE } });
    expect(job.runs[0].pods[0].exit.outputTail).toBe("loss is NaN");
  });

  test("loses no output to a rotation, or to the pod's deletion", async ({ expect }) => {
    const { id, pod } = await running();
    await eventually(() => kube.isFollowed(pod.name));
    kube.print(pod.name, "one\n", "two\n");
    kube.rotate(pod.name);
    kube.print(pod.name, "three\n");
    await muster.ok(["cancel", id]);
    await pod.terminating();
    kube.print(pod.name, "saved\n");
    await pod.exit(143);
    await pod.release();
    await muster.untilState(id, JobState.CANCELLED);
    expect(await muster.output(id)).toBe("one\ntwo\nthree\nsaved\n");
  });

  test("of a user gets what the agent allows, and no more", async ({ expect }) => {
    const { env } = await person(muster, "uma");
    const mounting = (path) => podSpec({}, { volumes: [{ name: "v", hostPath: { path } }] });
    const privileged = podSpec({ securityContext: { privileged: true } });
    for (const [job, flags] of [
      [{ podSpec: mounting("/") }, "--allow hostPath=/"],
      [{ podSpec: privileged, namespace: "muster" }, "--allow namespace=muster --allow privileged"],
    ]) {
      const id = await submit(job, { env });
      const { failure } = await muster.untilState(id, JobState.FAILED);
      expect(failure).toMatchObject({ cause: Cause.CANNOT_START, message: expect.stringContaining(flags) });
      expect((await kube.api.call("GET", `/api/v1/pods?labelSelector=muster/job-id=${id}`)).items).toEqual(
        [],
      );
    }
    const allowed = await podOf(await submit({ podSpec: mounting("/data") }, { env }));
    expect(allowed.object.spec.volumes).toEqual([{ name: "v", hostPath: { path: "/data", type: "" } }]);
    const admins = await podOf(await submit({ podSpec: privileged }));
    for (const pod of [allowed, admins]) await pod.exit(0);
    for (const pod of [allowed, admins]) await pod.gone();
  });

  test("that is evicted for passing its own limit fails, and one that a node rejects runs again", async ({
    expect,
  }) => {
    const id = await submit();
    const rejection = { phase: "Failed", reason: "OutOfcpu", message: "Pod was rejected: no CPU" };
    await kube.setStatus((await podOf(id)).path, rejection);
    const message = 'Usage of EmptyDir volume "tmp" exceeds the limit "1Gi". ';
    await (await podOf(id, { attempt: 2 })).exit(137, "Error", { reason: "Evicted", message });
    const { runs } = await muster.untilState(id, JobState.FAILED);
    expect(runs.map(({ failure }) => failure.cause)).toEqual([Cause.EVICTED, Cause.EXIT_CODE]);
  });

  test("whose image cannot be pulled fails with the registry's words", async ({ expect }) => {
    const id = await submit();
    const pod = await podOf(id);
    await pod.wait("ErrImagePull", 'failed to resolve reference "busybox": not found');
    await pod.terminating();
    await pod.release();
    const { failure, runs } = await muster.untilState(id, JobState.FAILED);
    expect([failure.cause, runs.length]).toEqual([Cause.CANNOT_START, 1]);
    expect(failure.message).toContain('ErrImagePull: failed to resolve reference "busybox": not found');
  });

  test("whose pod is deleted from outside runs again, though it exited cleanly", async ({ expect }) => {
    const { id, pod } = await running();
    await kube.api.remove(pod.path, { gracePeriodSeconds: 77 });
    await pod.exit(0);
    await (await podOf(id, { attempt: 2 })).exit(0);
    const { runs } = await muster.untilState(id, JobState.SUCCEEDED);
    expect(runs[0].failure).toMatchObject({
      cause: Cause.EVICTED,
      message: expect.stringContaining("deleted from outside"),
    });
  });

  test("that is cancelled gets its grace period, and holds its room until its pod is gone", async ({
    expect,
  }) => {
    const { id, pod } = await running({ podSpec: podSpec({}, { terminationGracePeriodSeconds: 45 }) });
    kube.print(pod.name, "so far\n");
    await muster.ok(["cancel", id]);
    expect(await pod.terminating()).toBe(45);
    expect((await muster.jobs.getJob({ jobId: id })).state).toBe(JobState.STOPPING);
    await pod.exit(143);
    await muster.untilState(id, JobState.CANCELLED);
    await pod.gone();
    expect(await muster.output(id)).toBe("so far\n");
  });

  test("of two pods is told rank 0's address, and ends when one fails", async ({ expect }) => {
    const id = await submit({ podSpecs: [podSpec(), podSpec()] });
    const leader = await podOf(id);
    await leader.run("127.0.0.77");
    const follower = await podOf(id, { index: 1 });
    const shared = { MASTER_PORT: "29500", WORLD_SIZE: "2" };
    expect(variablesOf(leader.object)).toMatchObject({
      ...shared,
      RANK: "0",
      MASTER_ADDR: { fieldRef: { fieldPath: "status.podIP" } },
    });
    expect(variablesOf(follower.object)).toMatchObject({ ...shared, RANK: "1", MASTER_ADDR: "127.0.0.77" });
    await follower.exit(137, "OOMKilled");
    await leader.terminating();
    await leader.release();
    const { failure } = await muster.untilState(id, JobState.FAILED);
    expect(failure).toMatchObject({
      cause: Cause.OUT_OF_MEMORY,
      pod: 1,
      message: expect.stringContaining("asked for 64Mi"),
    });
  });

  test("gets its ingress and services, and their addresses", async ({ expect }) => {
    const { id, pod, job } = await running({
      podSpec: podSpec({ ports: [8888, 6006, 7000].map((containerPort) => ({ containerPort })) }),
      ingress: [{ ports: [8888], tlsEnabled: true, certName: "cert", annotations: { size: "8m" } }],
      services: [
        { type: "NodePort", ports: [6006] },
        { type: "Headless", ports: [7000], name: "trainer" },
      ],
    });
    const list = async (path) =>
      (await kube.api.call("GET", `${path}?labelSelector=muster/job-id=${id}`)).items;
    const [services, ingresses] = ["/api/v1/services", "/apis/networking.k8s.io/v1/ingresses"];
    const made = await list(services);
    const host = `p8888-${pod.name}.default.jobs.test`;
    expect(job.runs[0].pods[0].start.addresses).toEqual({
      8888: host,
      6006: `127.0.0.1:${made[1].spec.ports[0].nodePort}`,
      7000: "trainer.default.svc:7000",
    });
    for (const { metadata, spec } of made) {
      expect(metadata.ownerReferences).toMatchObject([{ uid: pod.object.metadata.uid }]);
      expect(pod.object.metadata.labels).toMatchObject(spec.selector);
    }
    const backend = { service: { name: made[0].metadata.name, port: { number: 8888 } } };
    expect(await list(ingresses)).toMatchObject([
      {
        metadata: { annotations: { size: "8m" } },
        spec: {
          tls: [{ hosts: [host], secretName: "cert" }],
          rules: [{ host, http: { paths: [{ backend }] } }],
        },
      },
    ]);
    await pod.exit(0);
    await muster.untilState(id, JobState.SUCCEEDED);
    expect([await list(services), await list(ingresses)]).toEqual([[], []]);
  });

  test("cannot take a service that is not its own", async ({ expect }) => {
    const services = "/api/v1/namespaces/default/services";
    await kube.api.call("POST", services, { metadata: { name: "shop" }, spec: { ports: [{ port: 80 }] } });
    const id = await submit({
      podSpec: podSpec({ ports: [{ containerPort: 80 }] }),
      services: [{ ports: [80], name: "shop" }],
    });
    await eventually(async () => {
      const path = `${PODS}/muster-${id}-1-0`;
      if ((await kube.api.find(path))?.metadata.deletionTimestamp)
        await kube.api.remove(path, { gracePeriodSeconds: 0 });
      return (await muster.jobs.getJob({ jobId: id })).state === JobState.FAILED;
    });
    expect((await muster.untilEnded(id)).failure.message).toContain('"shop" already exists');
    expect(await kube.api.find(`${services}/shop`)).toBeDefined();
  });

  test.for([
    [{ namespace: "kube-system" }, /refused its pod.*cannot create resource "pods".*"kube-system"/],
    [
      { podSpec: podSpec({ volumeMounts: [{ name: "none", mountPath: "/x" }] }) },
      /refused its pod.*volumeMounts\[0\]\.name: Not found/,
    ],
  ])("that Kubernetes refuses fails with its reason (%#)", async ([job, reason], { expect }) => {
    const { failure } = await muster.untilState(await submit(job), JobState.FAILED);
    expect(failure).toMatchObject({ cause: Cause.CANNOT_START, message: expect.stringMatching(reason) });
  });
});

test("Kubernetes' own baseline standard judges the pods as the agent does", async () => {
  const labels = { "pod-security.kubernetes.io/enforce": "baseline" };
  await kube.api.call("POST", "/api/v1/namespaces", { metadata: { name: "baseline", labels } });
  await kube.addDefaultAccount("baseline");
  const verdictOn = (spec) =>
    kube.api
      .call("POST", "/api/v1/namespaces/baseline/pods?dryRun=All", { metadata: { name: "p" }, spec })
      .then(
        () => "admitted",
        ({ message }) => message,
      );
  for (const [right, spec] of BEYOND_BASELINE)
    expect(await verdictOn(spec), right).toContain("violates PodSecurity");
  for (const spec of ORDINARY) expect(await verdictOn(spec)).toBe("admitted");
});

test("a taint named for a requested resource is tolerated, and others on request", async () => {
  await kube.addNode(
    "gke",
    { cpu: "4", memory: "4Gi", "nvidia.com/gpu": "1" },
    { pool: "batch", kind: "gke" },
  );
  await kube.patchNode("gke", {
    taints: [{ key: "nvidia.com/gpu", value: "present", effect: "NoSchedule" }],
  });
  await eventually(async () => (await nodeNamed("gke"))?.spec.taints[0]?.key === "nvidia.com/gpu");
  const run = (...flags) => [
    "run",
    "-d",
    "--image",
    "busybox",
    "--selector",
    "kind=gke",
    ...flags,
    "--",
    "true",
  ];
  expect((await muster.cli(run("--dry-run"))).stdout).toContain("nvidia.com/gpu");
  expect((await muster.cli(run("--toleration", "a:Never"))).stderr).toContain("NoSchedule");
  for (const flags of [
    ["--gpus", "1"],
    ["--toleration", "nvidia.com/gpu=present:NoSchedule"],
  ]) {
    const id = await muster.ok(run(...flags));
    await (await podOf(id)).exit(0);
    await muster.untilState(id, JobState.SUCCEEDED);
  }
});

test("a node gets no more pods than it allows", async () => {
  await kube.addNode("few", { cpu: "8", memory: "8Gi", pods: "3" }, { pool: "batch", kind: "few" });
  await eventually(async () => (await nodeNamed("few"))?.spec.taints.length === 0);
  const flags = ["--image", "busybox", "--selector", "kind=few", "--array", "1-6"];
  const ids = (await muster.ok(["run", "-d", ...flags, "--", "true"])).split("\n");
  await Promise.all(ids.slice(0, 3).map((id) => podOf(id)));
  expect((await nodeNamed("few")).jobIds).toHaveLength(3);
  for (const id of ids) await (await podOf(id)).exit(0);
  for (const id of ids) await muster.untilState(id, JobState.SUCCEEDED);
});

test("a create that conflicts, as under a busy quota, is tried again", async () => {
  const mend = await kube.conflictOn("racing");
  const id = await submit({ labels: { racing: "yes" } });
  await agent.printed("the object has been modified");
  mend();
  await (await podOf(id)).exit(0);
  expect((await muster.untilState(id, JobState.SUCCEEDED)).runs).toHaveLength(1);
});

/** While the agent is out of touch, one job ends, one loses its pod, one is cancelled, one comes and one goes on. */
async function throughOutage(begin, end) {
  const [ends, loses, cancelled, goesOn] = await Promise.all([running(), running(), running(), running()]);
  kube.print(goesOn.pod.name, "before\n");
  // The agent follows the log, so a read can come before the line does.
  await expect.poll(() => muster.output(goesOn.id), { timeout: 60_000 }).toBe("before\n");
  await begin();
  await ends.pod.exit(7);
  await loses.pod.release();
  await muster.jobs.cancelJobs({ selector: { jobIds: [cancelled.id] } });
  const comes = await submit();
  kube.print(goesOn.pod.name, "during\n");
  await end();

  expect((await muster.untilState(ends.id, JobState.FAILED)).exitCode).toBe(7);
  await cancelled.pod.terminating();
  await cancelled.pod.release();
  await muster.untilState(cancelled.id, JobState.CANCELLED);
  expect((await kube.api.call("GET", goesOn.pod.path)).metadata.uid).toBe(goesOn.pod.object.metadata.uid);
  for (const pod of [goesOn.pod, await podOf(comes), await podOf(loses.id, { attempt: 2 })])
    await pod.exit(0);
  const jobs = await Promise.all(
    [goesOn.id, comes, loses.id].map((id) => muster.untilState(id, JobState.SUCCEEDED)),
  );
  expect(jobs.map(({ runs }) => runs.length)).toEqual([1, 1, 2]);
  expect(await muster.output(goesOn.id)).toBe("before\nduring\n");
  expect((await kube.api.call("GET", `${PODS}?labelSelector=muster/agent`)).items).toEqual([]);
}

test("a node that leaves the selection takes no pod with it", async () => {
  await kube.addNode("lent", { cpu: "1", memory: "1Gi" }, { pool: "batch" });
  const { id, pod } = await running({
    podSpec: podSpec({}, { nodeSelector: { "kubernetes.io/hostname": "lent" } }),
  });
  const node = await kube.api.call("GET", "/api/v1/nodes/lent");
  await kube.api.call("PUT", "/api/v1/nodes/lent", { ...node, metadata: { ...node.metadata, labels: {} } });
  await pod.terminating();
  await eventually(async () => (await nodeNamed("lent")).spec.unschedulable);
  expect((await muster.jobs.getJob({ jobId: id })).state).toBe(JobState.RUNNING);
  await pod.release();
  await eventually(async () => (await nodeNamed("lent")).state === NodeState.LEFT);
  expect((await muster.untilState(id, JobState.QUEUED)).runs[0].failure.cause).toBe(Cause.EVICTED);
});

test("nothing is missed across a dropped watch", async () => {
  let mend: () => void;
  await throughOutage(
    async () => {
      mend = kube.cut();
      await agent.printed("a watch broke");
    },
    () => mend(),
  );
});

test("an agent that was killed adopts its pods", () => throughOutage(() => agent.kill(), startAgent));

test("a pod that outstays its deletion holds back its job's next run, but not a cancel", async () => {
  const [evicted, cancelled] = [await running(), await running()];
  await muster.ok(["cancel", cancelled.id]);
  await muster.ok(["requeue", evicted.id]);
  await Promise.all([evicted.pod.terminating(), cancelled.pod.terminating()]);
  await agent.kill();
  muster.nodeFlags.push(
    "--import",
    "data:text/javascript,const { now } = Date; Date.now = () => now() + 600e3",
  );
  await startAgent();
  muster.nodeFlags.length = 0;

  await muster.untilState(cancelled.id, JobState.CANCELLED);
  await eventually(async () => (await muster.cli(["logs", evicted.id])).stderr.includes("does not confirm"));
  expect((await muster.jobs.getJob({ jobId: evicted.id })).runs).toHaveLength(1);
  await Promise.all([evicted.pod.release(), cancelled.pod.release()]);
  await (await podOf(evicted.id, { attempt: 2 })).exit(0);
  await muster.untilState(evicted.id, JobState.SUCCEEDED);
});

test("a pod that Kubernetes will not schedule is given up, with the scheduler's words", async () => {
  expect((await agent.stop()).code).toBe(0);
  await startAgent("--start-timeout", "3s");
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "missing" } }];
  const id = await submit({ podSpec: podSpec({}, { volumes }) });
  const { failure } = await eventually(async () =>
    (await muster.jobs.getJob({ jobId: id })).runs.find((run) => run.failure),
  );
  expect(failure).toMatchObject({
    cause: Cause.EVICTED,
    message: expect.stringMatching(/did not start its pod in 3 s.*"missing" not found/),
  });
});

test.for([
  [["--kube-context", "none"], /no context "none"/],
  [["--cpu", "4"], /--cpu does not apply to --executor kubernetes/],
  [["--node-selector", "a=b=c"], /cannot use the Kubernetes cluster at .*expected/],
])("an agent with %j says what is wrong", async ([flags, reason]) => {
  const { code, stderr } = await muster.cli([...agentFlags(), "--dir", muster.agentDir("other"), ...flags]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(reason)]);
});
