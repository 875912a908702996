import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { Submit } from "../../../gen/armada/submit_pb.js";
import { JobService, type NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { verify } from "../../harness/figures.js";
import { pathOf } from "../../harness/grpc.js";
import { SUBMIT, trueJob } from "../jobs.js";
import type { Scenario } from "./probe.js";

type NewJob = MessageInitShape<typeof NewJobSchema>;

const POLL_MS = 50;
const { cancelJobs, explainWaits, listJobs, planJobs, reprioritizeJobs, retryJobs } = JobService.method;

/** Requests of 10,000 jobs, none of which can start. */
export const waitingJobs: Scenario = async (probe, share, tag) => {
  const { muster, command } = probe;
  const size = 10_000 * share;
  const gangSize = Math.floor(4_096 * share);
  const set = (name: string) => ({ jobSet: `${name}-${tag}` });
  const after = (name: string, outcome = 0) => ({
    on: { case: "jobSet", value: { name: set(name).jobSet } } as const,
    outcome,
  });
  const job = (name: string, spec = {}): NewJob => ({
    ...set(name),
    spec: { ...trueJob().spec, cluster: "nowhere", ...spec },
  });
  const array = (name: string, spec = {}): NewJob[] =>
    Array.from({ length: size }, (_, index) => {
      const member = { array: { id: name, index, maxRunning: 20 } };
      const own =
        index === 0 ? job(name, { ...spec, ...member }) : { ...set(name), likePrevious: true, spec: member };
      return { ...own, clientId: `${name}-${tag}-${index}` };
    });
  const hasWaiting = async (name: string): Promise<boolean> =>
    (await muster.jobs.listJobs({ ...set(name), states: [JobState.QUEUED], pageSize: 1 })).jobs.length > 0;
  async function untilEnded(name: string): Promise<void> {
    while (await hasWaiting(name)) await sleep(POLL_MS);
  }

  await command("Submitting an array", SUBMIT, { jobs: array("first") });
  await command("Submitting it again", SUBMIT, { jobs: array("first") });
  await command("Reprioritizing it", reprioritizeJobs, { selector: set("first"), priority: 1 });
  await command("Submitting an array after it", SUBMIT, {
    jobs: array("second", { after: [after("first")] }),
  });
  await command("Cancelling both", cancelJobs, { selector: set("first") }, () => untilEnded("second"));
  await command(
    "Submitting an array after the cancelled one",
    SUBMIT,
    { jobs: array("third", { after: [after("first")] }) },
    () => untilEnded("third"),
  );
  await command("Retrying the array", retryJobs, { selector: set("first") });
  verify("arrays that wait again", Number(await hasWaiting("first")), 1);
  const five = [after("first"), after("first", 1), after("first", 2), after("second", 1), after("third", 2)];
  await command("Submitting an array with five dependencies", SUBMIT, {
    jobs: array("fourth", { after: five }),
  });

  await muster.jobs.submitJobs({ jobs: [job("chain")] });
  await command("Submitting a chain, each job after all before it", SUBMIT, {
    jobs: Array(size).fill(job("chain", { after: [after("chain")] })),
  });
  await command("Cancelling the chain", cancelJobs, { selector: set("chain") }, () => untilEnded("chain"));
  const member = job("members", { gang: { id: `gang-${tag}`, size: gangSize } });
  await command("Submitting a gang of jobs", SUBMIT, { jobs: Array(gangSize).fill(member) });
  await command("Cancelling the gang", cancelJobs, { selector: set("members") }, () => untilEnded("members"));

  const withArgument = (bytes: number, first = "") => ({
    pods: [{ containers: [{ name: "main", command: ["echo", first.padEnd(bytes, "x")] }] }],
  });
  await command("Submitting an array of 48 MiB", SUBMIT, { jobs: array("heavy", withArgument(4_900)) });
  const page = { ...set("heavy"), pageSize: size / 10 };
  await command("Listing 1,000 of its jobs", listJobs, page);
  const ids = (await muster.jobs.listJobs(page)).jobs.map(({ id }) => id);
  await command("Explaining their waits", explainWaits, { jobIds: ids });
  const unlike = (index: number): NewJob =>
    job("unlike", {
      ...withArgument(1_350, String(index)),
      after: [0, 1, 2, 3, 4].map((each) => ({
        on: { case: "jobId", value: ids[(index + each) % ids.length] },
      })),
    });
  await command("Submitting 16 MiB of unlike jobs, with 50,000 dependencies", SUBMIT, {
    jobs: Array.from({ length: size }, (_, index) => unlike(index)),
  });
  await command("A dry run of an array", planJobs, { jobs: array("planned") });
};

/** As many jobs through the other doors. */
export const otherDoors: Scenario = async (probe, share, tag) => {
  const many = <Item>(item: Item): Item[] => Array(10_000 * share).fill(item);
  const destination = { queue: "default", jobSetId: `armada-${tag}` };
  const itemWith = <Amount>(amount: (text: string) => Amount) => {
    const amounts = { cpu: amount("1"), memory: amount("1Gi") };
    const env = ["A", "B", "C"].map((name) => ({ name, value: "1" }));
    const resources = { requests: amounts, limits: amounts };
    return { podSpec: { containers: [{ name: "main", image: "busybox", args: ["true"], env, resources }] } };
  };
  await probe.command("Submitting through Armada's gRPC", Submit.method.submitJobs, {
    ...destination,
    jobRequestItems: many(itemWith((string) => ({ string }))),
  });
  await probe.post("Submitting through Armada's REST", "/v1/job/submit", {
    ...destination,
    jobRequestItems: many(itemWith(String)),
  });
  await probe.post("Submitting in Connect's JSON", pathOf(SUBMIT), {
    jobs: many(trueJob("", `json-${tag}`)),
  });
};
