import { create } from "@bufbuild/protobuf";
import { durationFromMs, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { CreateReservationRequestSchema } from "../../../gen/muster/v1/reservation_service_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { record } from "../../decision.js";
import { deleteQueue } from "../../jobs/queues.js";
import { submitJobs } from "../../jobs/submit.js";
import { hostsPerSlice } from "../../reservations/accelerators.js";
import { createReservation } from "../../reservations/create.js";
import { operate } from "../../reservations/operation.js";
import { hostsOf, stateName } from "../../reservations/reservation.js";
import { deleteReservation, findReservation, resetReservation } from "../../reservations/steer.js";
import { explainWait } from "../explaining/explain.js";
import { expireLease } from "../silent-nodes.js";
import { checkReservations } from "../testing/check-reservations.js";
import { ADMIN, newJob, World } from "../testing/world.js";
import { intoReservations } from "./admit.js";
import { explainReservation } from "./explain.js";
import { scopeOf } from "./scope.js";

class Lab extends World {
  constructor(...hosts) {
    super();
    for (const name of hosts) this.addNode(name, 4, { accelerator: "h100-8", slice: name });
  }

  operate(open, caller = ADMIN) {
    const retry = { requestId: "", digest: "" };
    this.run((state, context) => operate(context, retry, () => open(scopeOf(state), context)), caller);
    checkReservations(this.state);
  }

  reserve(name, spec = {}, more = {}, caller = ADMIN) {
    const request = create(CreateReservationRequestSchema, {
      spec: { name, accelerator: "h100-8", ...spec },
      ...more,
    });
    this.operate((scope, context) => createReservation(scope, context, request), caller);
  }

  remove = (name) => this.operate((scope) => deleteReservation(scope, ADMIN, name, true));
  reset = (name) => this.operate((scope) => resetReservation(scope, ADMIN, name));
  get = (name) => findReservation(scopeOf(this.state), ADMIN, name, "watch");
  stateOf = (name) => stateName(this.get(name));
  hosts = (name) => hostsOf(this.get(name)).map(({ node }) => node);
  explain = (name) => explainReservation(this.state, this.get(name).fullName, this.nowMs);

  /** Every agent carries out its orders. */
  obey() {
    this.confirmStops();
    for (const id of [...this.state.reservations.byHostJob.keys()])
      if (this.state.jobs.byId.has(id)) this.report(id, 0, { start: {} });
  }

  inside(reservation, options = {}, caller = ADMIN) {
    const jobs = [newJob({ ...options, spec: { ...options.spec, reservation } })];
    return this.run(
      (state, context) => submitJobs(state.jobs, context, { jobs: intoReservations(state, caller, jobs) }),
      caller,
    )[0].jobId;
  }
}

test.each(
  Object.entries({
    "v4-8": 1,
    "v5p-32": 4,
    "v5litepod-8": 1,
    "v6e-16": 4,
    "v6e-256": 64,
    "v3-32": 4,
    "h100-8": 1,
    "v4-7": 1,
  }),
)("a slice of %s has %i hosts", (type, hosts) => expect(hostsPerSlice(type)).toBe(hosts));

test("a slice counts only with all its hosts, and is active only when each has confirmed", () => {
  const lab = new Lab();
  lab.addNode("w10", 4, { accelerator: "v4-16", slice: "s" });
  lab.reserve("r", { accelerator: "v4-16" });
  expect(lab.explain("r")).toMatchObject({
    summary: 'It waits: it asks for 1 slice of v4-16, and cluster "local" has 0 that it could use.',
    details: ["Slice s has 1 host, and needs 2."],
  });
  lab.addNode("w9", 4, { accelerator: "v4-16", slice: "s" });
  expect(lab.hosts("r")).toEqual(["w9", "w10"]);
  lab.report(hostsOf(lab.get("r"))[0].jobId, 0, { start: {} });
  expect(lab.explain("r").summary).toBe(
    "It is provisioning, and waits for w10 to confirm that the script has started.",
  );
  lab.obey();
  expect(lab.stateOf("r")).toBe("active");
});

test("provisioning preempts the jobs that allow it, waits for the rest, and lets no more in", () => {
  const lab = new Lab("a");
  const [plain, cheap] = [lab.submit(), lab.submit({ spec: { priorityClass: "preemptible" } })];
  lab.reserve("r");
  const [outsider, insider] = [lab.submit(), lab.inside("r")];
  lab.obey();
  expect(lab.job(cheap).failure.message).toBe("preempted for reservation default/local/r");
  expect(lab.placed()).toEqual([plain]);
  expect(lab.explain("r").summary).toContain(`waits for 1 job to leave its hosts (${plain})`);
  expect(explainWait(lab.state, insider, 0).summary).toBe('It waits: reservation "r" is provisioning.');
  lab.finish(plain);
  lab.obey();
  expect([lab.nodesOf(insider), lab.nodesOf(outsider)]).toEqual([["a"], []]);
  lab.remove("r");
  lab.obey();
  expect([lab.job(insider).state, lab.nodesOf(outsider)]).toEqual([JobState.CANCELLED, ["a"]]);
});

test("a slice whose job goes on is traded for one that has emptied", () => {
  const lab = new Lab("a", "b");
  const [, short] = lab.submitMany(2, { cpu: 4 });
  lab.reserve("r");
  expect(lab.hosts("r")).toEqual(["a"]);
  lab.finish(short);
  lab.obey();
  expect([lab.stateOf("r"), lab.hosts("r")]).toEqual(["active", ["b"]]);
});

test("a large request is not overtaken, and an impossible one holds nobody up", () => {
  const lab = new Lab("a", "b");
  lab.reserve("huge", { sliceCount: 3 });
  lab.reserve("holder");
  lab.reserve("large", { sliceCount: 2 });
  lab.reserve("small");
  expect(lab.explain("small")).toMatchObject({
    summary: "It waits: default/local/large is ahead of it in line.",
    placeInQueue: 3,
  });
  lab.remove("holder");
  lab.obey();
  expect(["huge", "large", "small"].map(lab.stateOf)).toEqual(["waiting", "active", "waiting"]);
});

test("only as many spot reservations are preempted as are needed, and only if that is enough", () => {
  const lab = new Lab("a", "b", "c", "d");
  lab.reserve("firm");
  lab.reserve("two", { spot: true, sliceCount: 2 });
  lab.reserve("one", { spot: true });
  lab.reserve("all", { sliceCount: 4 });
  lab.obey();
  expect(["two", "one"].map(lab.stateOf)).toEqual(["active", "active"]);
  lab.remove("all");
  lab.reserve("pair", { sliceCount: 2 });
  lab.obey();
  expect(["two", "one", "pair"].map(lab.stateOf)).toEqual(["suspended", "active", "active"]);
  expect(lab.get("two").end.message).toBe("preempted for reservation default/local/pair");
});

test("the project's queue is charged, and its limit, cordon and deletion apply", () => {
  const lab = new Lab("a", "b");
  lab.putQueue("lab", { resourceLimits: { cpu: 0.5 } });
  lab.reserve("first", { project: "lab" });
  lab.reserve("second", { project: "lab" });
  expect(lab.explain("second").summary).toBe(
    'It waits: queue "lab" is limited to 4 of cpu; it holds 4, and the slices have 4.',
  );
  expect(lab.nodesOf(lab.submit({ queue: "lab" }))).toEqual([]);
  lab.putQueue("gone", { cordoned: true });
  lab.reserve("third", { project: "gone" });
  expect(lab.explain("third").summary).toBe('It waits: queue "gone" is cordoned.');
  lab.run(({ jobs }) => deleteQueue(jobs, ADMIN, "gone"));
  expect(lab.explain("third").summary).toBe("It is failed (admin deleted its queue, gone).");
  lab.reserve("fourth", { project: "no-such-queue" });
  expect(lab.get("fourth").spec.queue).toBe("default");
});

test("the window bounds only the start, and a host must stay for the least duration", () => {
  const lab = new Lab();
  lab.addNode("a", 4, { accelerator: "h100-8", slice: "a", leaveTime: timestampFromMs(60_000) });
  lab.reserve("long", { minDuration: durationFromMs(60_000) }, { startWithin: durationFromMs(9_000) });
  lab.reserve("later", {}, { startAfter: durationFromMs(4_000), startWithin: durationFromMs(9_000) });
  expect(lab.explain("long").details[0]).toBe("Slice a has a host that will leave too soon.");
  expect(lab.explain("later").summary).toBe("It waits: it may not start before 1970-01-01T00:00:05Z.");
  for (const nowMs of [5_000, 10_000]) {
    lab.nowMs = nowMs;
    lab.run(() => record([]));
  }
  expect(["long", "later"].map(lab.stateOf)).toEqual(["failed", "provisioning"]);
});

test("a reset stops what runs, even in a cordoned queue, and only jobs that asked for it run again", () => {
  const lab = new Lab("a");
  lab.reserve("r");
  lab.obey();
  const [once, again] = [lab.inside("r"), lab.inside("r", { spec: { requeue: Requeue.ALWAYS } })];
  lab.putQueue("default", { cordoned: true });
  lab.reset("r");
  lab.obey();
  expect(lab.stateOf("r")).toBe("active");
  lab.putQueue("default");
  expect(lab.job(once).failure).toMatchObject({
    cause: Cause.PREEMPTED,
    message: "reservation default/local/r was reset",
  });
  expect(lab.job(again).runs).toHaveLength(2);
});

test("a lost host suspends it, and the others are free once its jobs have stopped", () => {
  const lab = new Lab("a", "b");
  lab.reserve("r", { sliceCount: 2 });
  lab.obey();
  lab.run((state, context) => expireLease(state, context, "a", 0));
  const outsider = lab.submit();
  expect([lab.stateOf("r"), lab.nodesOf(outsider)]).toEqual(["suspending", []]);
  lab.obey();
  expect(lab.nodesOf(outsider)).toEqual(["b"]);
  expect(() => lab.inside("r")).toThrow(
    'jobs[0].spec.reservation: reservation "r" is suspended (node a was lost: its agent',
  );
  expect(lab.job(lab.submit({ spec: { reservation: "default/local/r" } })).state).toBe(JobState.CANCELLED);
});

test("a short name means the caller's own, and a stranger may do nothing", () => {
  const lab = new Lab("a");
  const [ada, bob, eve] = ["ada", "bob", "eve"].map((user) => ({ user, groups: [], role: "user" }));
  for (const caller of [ada, bob]) {
    lab.putQueue(caller.user, { userOwners: [caller.user] });
    expect(() => lab.reserve("r", { project: caller.user }, {}, caller)).toThrow("=reserve");
    const permissions = [{ subjects: [{ kind: "User", name: caller.user }], verbs: ["reserve"] }];
    lab.putQueue(caller.user, { userOwners: [caller.user], permissions });
    lab.reserve("r", { project: caller.user }, {}, caller);
  }
  expect(lab.job(lab.inside("r", {}, bob))).toMatchObject({
    queue: "bob",
    spec: { reservation: "bob/local/r" },
  });
  expect(() => lab.get("r")).toThrow("write one of ada/local/r, bob/local/r");
  expect(() => lab.inside("r", { queue: "ada" }, bob)).toThrow('"r" is in queue "bob", not "ada"');
  lab.putQueue("default", {
    permissions: [{ subjects: [{ kind: "User", name: "eve" }], verbs: ["submit"] }],
  });
  lab.reserve("shared");
  expect(() => lab.inside("shared", {}, eve)).toThrow('"eve" may not watch');
  expect(() => lab.reserve("own", { project: "ada" }, {}, eve)).toThrow('"eve" may not submit');
  expect(() => deleteReservation(scopeOf(lab.state), bob, "ada/local/r", true)).toThrow(
    '"bob" may not cancel',
  );
});

test("many hosts are started, and many jobs cancelled, a few hundred at a time", () => {
  const lab = new Lab(...Array.from({ length: 300 }, (_, index) => `h${index}`));
  lab.reserve("wide", { sliceCount: 300 });
  const steps = lab.events.filter(({ area }) => area.value.kind.case === "reservationHostsStarted");
  expect(steps.map(({ area }) => area.value.kind.value.jobIds.length)).toEqual([256, 44]);
  const hosts = hostsOf(lab.get("wide"));
  expect(hosts.map(({ jobId }) => lab.nodesOf(jobId)[0])).toEqual(hosts.map(({ node }) => node));
  expect(lab.stateOf("wide")).toBe("provisioning");
  lab.obey();
  expect(lab.stateOf("wide")).toBe("active");
  const { fullName: reservation } = lab.get("wide");
  lab.submitMany(450, { cpu: 99, spec: { reservation } });
  lab.remove("wide");
  lab.confirmStops();
  expect([lab.state.jobs.byId.size, lab.state.reservations.byName.size]).toEqual([0, 0]);
}, 120_000);
