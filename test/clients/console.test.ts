import { expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { named, rowOf, status, useConsole } from "../support/console.js";
import { newGroup } from "../support/coordination.js";
import { eventually, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const muster = useMuster({ verb: "dev", args: ["--cpu", "8"] });
const { visit, open } = useConsole(muster);
const untilFile = (name: string) => `until [ -e ${muster.path(name)} ]; do sleep 0.2; done`;

test("the link that dev prints signs in, and every page has a heading and something to say", async () => {
  const link = await eventually(() => /http\S+#token=\S+/.exec(muster.server.stderr)?.[0]);
  const page = await visit(link);
  await page.getByRole("heading", { name: "Queues" }).waitFor();
  expect(page.url()).toBe(`${muster.url}/console/`);
  const pages = [
    ["Jobs", "No jobs yet"],
    ["Nodes", "ready"],
    ["Clusters", "Agents"],
    ["Reservations", "No reservations"],
    ["Coordinators", "No coordinators yet"],
    ["tf.data", "No iterations yet"],
    ["Audit", "became the writer"],
  ] as const;
  for (const [index, [title, words]] of pages.entries()) {
    await page.keyboard.press(String(index + 2));
    await page.getByRole("heading", { name: title }).waitFor();
    await page.getByRole("main").getByText(words).waitFor();
  }
  const colour = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const light = await colour();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await colour()).not.toBe(light);
  await page.getByRole("button", { name: "Theme" }).click();
  expect(await colour()).toBe(light);
});

test("a job appears and finishes live, with its output", async () => {
  const page = await open("jobs");
  await status(page, "Live");
  await muster.submit(`echo begun; ${untilFile("go")}; echo ended`, named("live"));
  await rowOf(page, "live", "running").waitFor();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.getByLabel("Output").getByText("begun").waitFor();
  muster.write("go", "");
  await page.getByText(/It succeeded on/).waitFor();
  await page.getByLabel("Output").getByText("ended").waitFor();
  await page.goBack();
  await rowOf(page, "live", "succeeded").waitFor();
  await page.keyboard.press("1");
  await page.locator(".chart canvas").waitFor();
});

test("a job is cancelled, and is then seen running in the past, also through a link", async () => {
  const id = await muster.submit("sleep 600", named("doomed"));
  await muster.untilState(id, JobState.RUNNING);
  const then = new Date().toISOString();
  const page = await open("jobs");
  await page.getByLabel("Select doomed").check();
  await page.getByRole("button", { name: "Cancel", exact: true }).click();
  await page.getByLabel("Reason").fill("wrong data");
  await page.getByRole("button", { name: "Cancel 1 job" }).click();
  await page.getByRole("button", { name: "Close" }).click();
  await rowOf(page, "doomed", "cancelled").waitFor();
  expect((await muster.jobs.getJob({ jobId: id })).failure?.message).toContain("wrong data");

  await page.getByLabel("Time", { exact: true }).fill(then);
  await page.keyboard.press("Enter");
  await rowOf(page, "doomed", "running").waitFor();
  await status(page, "In the past");
  const shared = await visit(`${page.url()}#token=${muster.token}`);
  await rowOf(shared, "doomed", "running").waitFor();
  await page.getByLabel("Moment").press("Home");
  await page.getByText("No jobs yet").waitFor();
  await page.getByRole("button", { name: "Now" }).click();
  await rowOf(page, "doomed", "cancelled").waitFor();
});

test("jobs are filtered and paged, and one that waits says why and is reprioritized", async () => {
  const jobs = Array.from({ length: 60 }, (_, n) =>
    shellJob("true", { jobSet: "far", ...named(`far-${n}.`, { cluster: "mars" }) }),
  );
  await muster.jobs.submitJobs({ jobs });
  const page = await open("jobs");
  await page.getByLabel("Job set").fill("far");
  await page.keyboard.press("Enter");
  await page.waitForURL(/set=far/);
  await page.getByRole("link", { name: "Next page" }).click();
  await rowOf(page, "far-0.").waitFor();
  expect(await page.locator("tbody tr").count()).toBe(10);
  await page.getByRole("link", { name: "far-0." }).click();
  await page.getByText(/It waits: .*mars/).waitFor();
  await page.getByRole("button", { name: "Reprioritize" }).click();
  await page.getByLabel("Priority (").fill("-2.5");
  await page.keyboard.press("Enter");
  await page.getByLabel("Details").getByText("-2.5").waitFor();
});

test("markup in a job's name and output stays text", async () => {
  const markup = '<img src=x onerror="document.title=1"><b>bold</b>';
  const id = await muster.submit(`echo '${markup}'; exit 3`, named(markup));
  const page = await open(`jobs/${id}`);
  await page.getByRole("heading", { name: markup }).waitFor();
  await page.getByLabel("Output").getByText(markup).waitFor();
  await page.getByRole("alert").getByText("It failed").waitFor();
  expect(await page.locator("main img, main b").count()).toBe(0);
  await page.keyboard.press("2");
  await page.getByRole("link", { name: markup }).waitFor();
  expect(await page.locator("main img, main b").count()).toBe(0);
});

test("a coordinator's grid shows who is missing at a barrier", async () => {
  const group = await newGroup(muster);
  await group.registerBoth();
  const page = await open(`coordinators/${group.id}`);
  const first = group.meet(0);
  await page.getByLabel(/1: missing$/).waitFor();
  await Promise.all([first, group.meet(1)]);
  await page.getByText("No barrier is open").waitFor();
});

test("signing in keeps the link, shows a user only their own, and ends when the token is revoked", async () => {
  const ada = await person(muster, "ada");
  await ada.jobs.submitJobs({ jobs: [shellJob("true", named("hers"))] });
  const page = await visit("/console/jobs");
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Token").fill(ada.secret);
  await page.keyboard.press("Enter");
  await rowOf(page, "hers").waitFor();
  expect(await page.locator("tbody tr").count()).toBe(1);
  await muster.ok(["token", "revoke", ada.id]);
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

test("the page recovers from a crash of the server, without being loaded again", async () => {
  const page = await open("jobs");
  await rowOf(page, "hers").waitFor();
  await page.evaluate("window.untouched = true");
  await muster.server.stop("SIGKILL");
  await status(page, "Reconnecting");
  expect(await rowOf(page, "hers").count()).toBe(1);
  await muster.start();
  await status(page, "Live");
  await muster.submit("true", named("afterwards"));
  await rowOf(page, "afterwards", "succeeded").waitFor();
  expect(await page.evaluate("window.untouched")).toBe(true);
});

test("a server that asks for no token needs no sign-in", async () => {
  await muster.server.stop();
  await muster.start(["--no-auth"]);
  const page = await visit("/");
  await page.getByRole("heading", { name: "Queues" }).waitFor();
  await status(page, "Live");
  expect(await page.getByRole("button", { name: "Sign out" }).count()).toBe(0);
});
