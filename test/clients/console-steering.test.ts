import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { create, toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { LocateMomentResponseSchema } from "../../gen/muster/v1/log_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { named, newTab, rowOf, status, useConsole } from "../support/console.js";
import { newGroup } from "../support/coordination.js";
import { eventually, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const muster = useMuster({ verb: "dev", args: ["--cpu", "8"] });
const { visit, linkTo, open, overTls } = useConsole(muster);

const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const dialog = (page: Page, text: string | RegExp) => page.getByRole("dialog").getByText(text).waitFor();
const waiting = (count: number, job = {}) =>
  Array.from({ length: count }, (_, n) =>
    shellJob("true", { ...named(`trial-${n}.`, { cluster: "mars" }), ...job }),
  );
const stateOf = async (jobId: string) => (await muster.jobs.getJob({ jobId })).state;

function freeze(): () => void {
  const thaw = () => void process.kill(muster.server.pid, "SIGCONT");
  process.kill(muster.server.pid, "SIGSTOP");
  onTestFinished(thaw);
  return thaw;
}

test("all that match are cancelled over TLS, on every page, except what is unticked, newer or another's", async () => {
  await muster.ok(["queue", "create", "sweeps", "--grant", "group:everyone=submit,watch"]);
  const [ada, bo] = [await person(muster, "ada"), await person(muster, "bo")];
  await bo.jobs.submitJobs({ jobs: waiting(30, { queue: "sweeps", jobSet: "lr" }) });
  await ada.jobs.submitJobs({ jobs: waiting(5, { queue: "sweeps", jobSet: "other" }) });
  await ada.jobs.submitJobs({ jobs: waiting(2_200, { queue: "sweeps", jobSet: "lr" }) });
  const page = await overTls(linkTo("jobs?set=lr", ada.secret));
  await page.getByText("2,230 jobs").waitFor();
  await page.getByLabel("Select all").check();
  await page.getByLabel("Select trial-2199.").uncheck();
  await page.getByText("2,229 of 2,230 selected").waitFor();
  await button(page, "Cancel").click();
  await dialog(page, "2,199 of yours");
  await dialog(page, "you may not cancel them: 30 of bo’s");
  await ada.jobs.submitJobs({ jobs: waiting(1, { queue: "sweeps", jobSet: "lr" }) });
  await button(page, "Cancel 2,199 jobs").click();
  await dialog(page, "Cancelled 2,199 jobs.");
  const { jobs: left } = await muster.jobs.listJobs({
    queue: "sweeps",
    allOwners: true,
    states: [JobState.QUEUED],
  });
  expect(left.length).toBe(30 + 5 + 1 + 1);
  await button(page, "Close").click();
  await page.getByText("2,231 jobs").waitFor();

  await page.getByLabel("Select all").check();
  await button(page, "Retry").click();
  await button(page, "Retry 2,199 jobs").click();
  await dialog(page, "Retried 2,199 jobs.");
  await page.goto(linkTo("jobs/set?queue=sweeps&set=lr&owner=ada", ada.secret));
  await button(page, "Cancel").click();
  await button(page, "Cancel 2,201 jobs").click();
  await dialog(page, "Cancelled 2,201 jobs.");

  const others = await open("jobs?owner=ada&set=other", bo.secret);
  await others.getByLabel("Select all").check();
  await others.getByText("5 of 5 selected").waitFor();
  await muster.ok(["queue", "update", "sweeps", "--grant", "user:bo=reprioritize"]);
  await button(others, "Reprioritize").waitFor();
  expect(await button(others, "Cancel").count()).toBe(0);
});

test("seven tabs with output and a shell each leave a connection for a command", async () => {
  const id = await muster.submit("echo begun; sleep 600");
  await muster.untilState(id, JobState.RUNNING);
  const first = await open(`jobs/${id}`);
  const tabs = [first];
  while (tabs.length < 7) tabs.push(await newTab(first, linkTo(`jobs/${id}`)));
  for (const tab of tabs) {
    await button(tab, "Open a shell").click();
    await tab.locator(".shell textarea:focus").waitFor({ state: "attached" });
    await tab.keyboard.insertText("echo $((6 * 7))-up");
    await tab.keyboard.press("Enter");
    await tab.getByText("42-up").waitFor();
  }
  await button(first, "Cancel").click();
  await button(first, "Cancel 1 job").click();
  await dialog(first, "Cancelled 1 job.");
  await muster.untilState(id, JobState.CANCELLED);
});

test("a frozen server is not called live, and a command that is given up is not carried out", async () => {
  const id = await muster.submit("true", named("spared", { cluster: "mars" }));
  const page = await open(`jobs/${id}`);
  await button(page, "Cancel").click();
  const thaw = freeze();
  await button(page, "Cancel 1 job").click();
  await dialog(page, "The server does not answer");
  await status(page, "Reconnecting");
  await button(page, "Cancel 1 job").click();
  await dialog(page, "Waiting for the server");
  await page.keyboard.press("Escape");
  thaw();
  await status(page, "Live");
  await button(page, "Reprioritize").click();
  await page.getByLabel("Priority (").fill("7");
  await button(page, "Reprioritize 1 job").click();
  await dialog(page, "Reprioritized 1 job.");
  expect(await stateOf(id)).toBe(JobState.QUEUED);
});

test("a bad link leaves a session alone, and signing out reaches every tab", async () => {
  const cy = await person(muster, "cy");
  const signedIn = (page: Page) => page.getByRole("heading", { name: "Jobs" }).waitFor();
  const page = await visit("/console/jobs");
  await page.getByLabel("Token").fill(cy.secret);
  await page.getByLabel("Stay signed in").check();
  await button(page, "Sign in").click();
  await signedIn(page);
  const [bad, linked, away] = [
    await newTab(page, linkTo("jobs", "wrong")),
    await newTab(page, linkTo("jobs")),
    await newTab(page, linkTo("jobs")),
  ];
  await bad.getByText("the link's token was refused").waitFor();
  await page.reload();
  for (const tab of [page, bad, linked, away]) await signedIn(tab);
  await away.goto(`${muster.url}/healthz`);

  await button(page, "Sign out").click();
  await away.goBack();
  await linked.getByRole("heading", { name: "Sign in" }).waitFor();
  await linked.reload();
  for (const tab of [page, bad, linked, away]) await tab.getByRole("heading", { name: "Sign in" }).waitFor();
  await page.getByLabel("Token").fill(cy.secret);
  await button(page, "Sign in").click();
  await signedIn(page);
  await page.reload();
  await signedIn(page);
});

test("the past has a time zone, refuses the future, and never shows the present's rows", async () => {
  const group = await newGroup(muster);
  await group.registerBoth();
  const then = new Date().toISOString();
  const first = group.meet(0);
  await muster.submit("true", named("latecomer"));
  const page = await open("jobs", undefined, { timezoneId: "Asia/Kolkata" });
  await rowOf(page, "latecomer").waitFor();
  await page.getByText("UTC+5:30").waitFor();
  await page.keyboard.press("t");
  await page.keyboard.type("2999-01-01\n");
  await page.getByRole("alert").getByText("2999-01-01 00:00:00 is in the future").waitFor();
  await page.keyboard.press("Escape");

  const thaw = freeze();
  await page.keyboard.press("t");
  await page.keyboard.type(`${then}\n`);
  await page.waitForURL(/at=/);
  await page.getByText("Loading…").waitFor();
  expect(await rowOf(page, "latecomer").count()).toBe(0);
  thaw();
  await status(page, "In the past");

  await page.goto(linkTo(`coordinators/${group.id}?at=${then}`));
  await page.getByText(/Open for (?!0\.0s)\d/).waitFor();
  await Promise.all([first, group.meet(1)]);
  await page.goto(linkTo("jobs?at=2999-01-01T00:00:00Z"));
  await page.getByText("This is the present, since the link's time").waitFor();
  await status(page, "Live");
});

test("on a month's log, the slider reaches five minutes ago", async () => {
  const page = await open("jobs");
  const month = { firstTime: timestampFromMs(Date.now() - 30 * 86_400_000) };
  await page.route("**/LocateMoment", async (route) => {
    // A message's later fields replace its earlier ones.
    const answer = await route.fetch();
    const body = await answer.body();
    const end = 5 + body.readUInt32BE(1);
    const added = toBinary(LocateMomentResponseSchema, create(LocateMomentResponseSchema, month));
    body.writeUInt32BE(end - 5 + added.length, 1);
    await route.fulfill({
      response: answer,
      body: Buffer.concat([body.subarray(0, end), added, body.subarray(end)]),
    });
  });
  const ageAt = async (step: number) => {
    await page.getByLabel("Moment").fill(String(step));
    return (Date.now() - Date.parse(new URL(page.url()).searchParams.get("at") ?? "")) / 60_000;
  };
  await eventually(async () => (await ageAt(0)) > 29 * 1_440);
  expect(await ageAt(832)).toBeCloseTo(5, 0);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("Esc leaves a filter as it was applied", async () => {
  const page = await open("jobs");
  await page.getByLabel("Owner").fill("ada");
  await page.getByText("Press Enter to apply").waitFor();
  await page.keyboard.press("Enter");
  await page.waitForURL(/owner=ada/);
  await page.getByText("Press Enter to apply").waitFor({ state: "detached" });
  await page.keyboard.press("Escape");
  await eventually(async () => (await page.locator("input:focus").count()) === 0);
  expect([await page.getByLabel("Owner").inputValue(), page.url()]).toEqual([
    "ada",
    expect.stringMatching(/owner=ada/),
  ]);
});

test("a page that is loaded while the server starts opens by itself", async () => {
  await muster.server.stop();
  // A server whose broker says nothing stays where a long replay would keep it.
  const broker = createServer((socket) => socket.resume().on("error", () => {})).listen(0, "127.0.0.1");
  await once(broker, "listening");
  onTestFinished(() => void broker.close());
  const kafka = `127.0.0.1:${(broker.address() as AddressInfo).port}`;
  const slow = muster.spawn([
    "serve",
    "--dir",
    muster.path("slow"),
    "--listen",
    muster.address,
    "--kafka",
    kafka,
  ]);
  await slow.until(async () => (await fetch(`${muster.url}/healthz`)).ok);
  const page = await open("jobs?owner=bo");
  await page.getByText("The server is starting").waitFor();
  await slow.stop("SIGKILL");
  await muster.start();
  await rowOf(page, "trial-29.").waitFor();
});
