import { beforeAll, expect, test } from "vitest";
import { Submit } from "../../../gen/armada/submit_pb.js";
import { ReservationService } from "../../../gen/muster/v1/reservation_service_pb.js";
import { shellJob, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
let ada: Awaited<ReturnType<typeof person>>;
beforeAll(async () => {
  ada = await person(muster, "ada");
  await muster.ok(["queue", "create", "own", "--owner", "ada"]);
  await muster.ok(["priority-class", "set", "urgent", "--priority", "2000"]);
});

const outcomes = (calls: Promise<unknown>[]) =>
  Promise.all(
    calls.map((call) =>
      call.then(
        () => "ok",
        ({ message }) => message,
      ),
    ),
  );
/** Runs the command that a refusal names. */
const follow = (refusal: string) => muster.ok(/: muster (.*)$/.exec(refusal)[1].split(" "));

test("a class above the default needs a grant at every door, even from the queue's owner", async () => {
  const jobs = (priorityClass) => [shellJob("true", { queue: "own", spec: { priorityClass } })];
  const amounts = { cpu: { string: "100m" }, memory: { string: "64Mi" } };
  const container = {
    name: "main",
    image: "x",
    command: ["true"],
    resources: { requests: amounts, limits: amounts },
  };
  const jobRequestItems = [{ podSpec: { priorityClassName: "urgent", containers: [container] } }];
  const attempts = () =>
    outcomes([
      ada.jobs.submitJobs({ jobs: jobs("urgent") }),
      ada.jobs.planJobs({ jobs: jobs("urgent") }),
      ada.connection.client(Submit).submitJobs({ queue: "own", jobSetId: "set", jobRequestItems }),
    ]);
  const refused = await attempts();
  expect(refused).toEqual(Array(3).fill(expect.stringMatching(/^\[permission_denied\].*=class:urgent$/)));
  await ada.jobs.submitJobs({ jobs: ["", "default", "preemptible", "low"].flatMap(jobs) });

  await follow(refused[0]);
  expect(await attempts()).toEqual(["ok", "ok", "ok"]);
  const selector = { jobIds: [(await ada.jobs.submitJobs({ jobs: jobs("urgent") })).jobs[0].jobId] };
  await ada.jobs.cancelJobs({ selector });
  await muster.ok(["queue", "update", "own", "--clear", "grants"]);
  await expect(ada.jobs.retryJobs({ selector })).rejects.toThrow("=class:urgent");
  await expect(muster.ok(["queue", "update", "own", "--grant", "user:ada=class:urgnet"])).rejects.toThrow(
    /"class:urgnet" is not one of .*class:urgent/,
  );
});

test("a reservation needs a grant at every door", async () => {
  const parent = "projects/own/locations/local";
  const node = { acceleratorType: "v6e-4", runtimeVersion: "base" };
  const attempts = () =>
    outcomes([
      ada.connection
        .client(ReservationService)
        .createReservation({ spec: { queue: "own", cluster: "local", accelerator: "v6e-4" } }),
      fetch(`${muster.url}/v2alpha1/${parent}/queuedResources?queuedResourceId=r`, {
        method: "POST",
        headers: { authorization: `Bearer ${ada.secret}` },
        body: JSON.stringify({ tpu: { nodeSpec: [{ parent, nodeId: "n", node }] } }),
      }).then(async (response) => response.ok || Promise.reject((await response.json()).error)),
    ]);
  const refused = await attempts();
  expect(refused).toEqual(Array(2).fill(expect.stringMatching(/may not make a reservation.*=reserve$/)));
  await follow(refused[0]);
  expect(await attempts()).toEqual(["ok", "ok"]);
});
