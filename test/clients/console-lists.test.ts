// The console's lists: filters, paging, what they say when empty or refused, and a phone's screen.
import { expect, test } from "vitest";
import { Role } from "../../gen/muster/v1/access_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { named, rowOf, useConsole } from "../support/console.js";
import { eventually, MUSTER, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const muster = useMuster();
const { open } = useConsole(muster);
const PHONE = { viewport: { width: 360, height: 700 } };
const LONG = "a-very-long-name-of-an-experiment-".repeat(4);
const goTo = (page, path: string) => page.goto(`${muster.url}/console/${path}`);
const names = (page) => page.locator("tbody .job-name").allTextContents();

async function signIn(token?: string, options?: object) {
  const page = await open("", token, options);
  await page.getByRole("heading", { name: "Queues" }).waitFor();
  return page;
}

test("the command on each empty page runs as printed", async () => {
  muster.write("bin/muster", `#!/bin/sh\nexec ${process.execPath} ${MUSTER} "$@"`, 0o755);
  const page = await signIn();
  const commands = new Set<string>();
  for (const path of ["jobs", "nodes", "clusters", "reservations", "coordinators"]) {
    await goTo(page, path);
    commands.add(await page.locator(".empty code").textContent());
  }
  for (const command of commands)
    expect(await muster.spawnProgram("sh", ["-c", command]).exited, command).toMatchObject({ code: 0 });
  await muster.startAgent();
  for (const number of ["1", "2"]) await muster.untilState(number, JobState.SUCCEEDED);
  await rowOf(page, "echo").getByRole("link", { name: "echo" }).click();
  await page.getByRole("heading", { name: "echo, run 1" }).waitFor();
});

test("a state is read in any spelling, a name is searched for, and Esc keeps the filter", async () => {
  await muster.untilEnded(await muster.submit("exit 1", named("Broken-ResNet")));
  const page = await open("jobs?state=FAILED");
  await rowOf(page, "Broken-ResNet").waitFor();
  expect(await names(page)).toEqual(["Broken-ResNet"]);
  expect(await page.getByLabel("State").inputValue()).toBe("failed");
  await goTo(page, "jobs?state=JOB_STATE_SUCCEEDED,failed");
  await expect.poll(() => names(page), { timeout: 30_000 }).toEqual(["Broken-ResNet", "echo", "echo"]);
  await page.getByLabel("Name", { exact: true }).fill("resn");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await expect.poll(() => names(page), { timeout: 30_000 }).toEqual(["Broken-ResNet"]);
  expect(await page.getByLabel("Name", { exact: true }).inputValue()).toBe("resn");
});

test("a success does not quote an earlier run's error", async () => {
  const id = await muster.submit(
    "[ $MUSTER_ATTEMPT = 2 ] || { echo boom; exit 1; }",
    named("again", { retries: 1 }),
  );
  await muster.untilState(id, JobState.SUCCEEDED);
  const page = await open(`jobs/${id}`);
  await rowOf(page, "Exited with code 1").waitFor();
  await expect
    .poll(() => page.locator("main .notice").textContent(), { timeout: 30_000 })
    .toBe("It succeeded on local/node-1.");
});

test("a cluster's link lists no other cluster's nodes, and nodes are paged", async () => {
  await muster.startAgent({ node: "node-2", args: ["--cluster", "not-local"] });
  const page = await open("clusters");
  await page.getByRole("link", { name: "local", exact: true }).click();
  await page.getByLabel("local/node-1").waitFor();
  expect(await page.locator(".node").count()).toBe(1);
  const { nextPageToken: pageToken } = await muster.nodes.listNodes({ pageSize: 1 });
  expect(await muster.nodes.listNodes({ pageSize: 1, pageToken })).toMatchObject({
    nodes: [{ cluster: "not-local" }],
    nextPageToken: "",
  });
});

test("paging starts at the top and leads back, and Back returns to the place", async () => {
  const member = (index: number) => named(LONG, { cluster: "mars", array: { id: "a", index } });
  await muster.jobs.submitJobs({ jobs: Array.from({ length: 160 }, (_, n) => shellJob("true", member(n))) });
  const page = await open("jobs");
  const linkTo = (index: number) => page.getByRole("link", { name: `${LONG}[${index}]` });
  const top = () => page.evaluate("scrollY");
  for (const first of [109, 59]) {
    await page.getByRole("link", { name: "Next page" }).click();
    await linkTo(first).waitFor();
    expect(await top()).toBe(0);
  }
  await page.getByRole("link", { name: "Previous page" }).click();
  await linkTo(62).scrollIntoViewIfNeeded();
  // The name is cut short, and its index is inside the cell.
  expect(await linkTo(62).evaluate((link) => link.scrollWidth <= link.parentElement.clientWidth)).toBe(true);
  const place = await top();
  expect(place).toBeGreaterThan(500);
  await linkTo(62).click();
  await page.getByText(/It waits: .*mars/).waitFor();
  await page.goBack();
  await eventually(async () => expect(await top()).toBe(place));
  for (const index of [0, 19]) {
    await goTo(page, `jobs?name=Experiment-[${index}]`);
    await page.getByText("1 job", { exact: true }).waitFor();
    await expect.poll(() => names(page), { timeout: 30_000 }).toEqual([`${LONG}[${index}]`]);
  }
});

test("a list says what the visitor may not see", async () => {
  await muster.ok(["queue", "create", "closed"]);
  await muster.submit("true", { queue: "closed" });
  const eve = await person(muster, "eve");
  const page = await open("jobs?queue=closed", eve.secret);
  await page.getByText("Other people's are left out in queue closed, which you may not watch.").waitFor();
  expect(await page.getByText("No job matches").count()).toBe(0);
  await eve.jobs.submitJobs({ jobs: [shellJob("true", named("hers"))] });
  for (const [path, words] of [
    ["jobs", "hers"],
    ["jobs?name=typo", "No job matches"],
  ]) {
    await goTo(page, path);
    await page.getByText(words).waitFor();
    await page.locator(".remark").getByText("Your own jobs are never hidden").waitFor();
  }
});

test("a bad link gets a sentence", async () => {
  const page = await signIn();
  for (const [path, words] of [
    ["tf-data/abc", 'There is no iteration "abc".'],
    ["jobs?state=bogus", '"bogus" is not a state of a job.'],
    ["jobs?page=abc", /^"abc" did not come from this server. Go to the first page/],
    ["jobs/99999", /^Job "99999" does not exist/],
    ["jobs/set?set=none", /^Job set "none" does not exist/],
    ["nodes/local/a+b%20c", 'There is no node "local/a+b c".'],
    ["reservations/none", /^Reservation "none"/],
    ["audit?kind=zzz", /^"zzz" is not a kind of event/],
  ]) {
    await goTo(page, path);
    await page.getByRole("alert").getByText(words).waitFor();
  }
});

test("on a phone, nothing is off the screen and the user's name has one line", async () => {
  const { secret } = await person(muster, "a-long-account-name", { role: Role.ADMIN });
  const page = await signIn(secret, PHONE);
  for (const path of [
    "queues",
    "jobs",
    "jobs/1",
    "jobs/set?queue=default&set=default",
    "nodes",
    "nodes/local/node-1",
    "audit",
  ]) {
    await goTo(page, path);
    await page.locator("main:not(:has(.loading)) .card").first().waitFor();
    const overflowing = await page
      .locator("html, .scroll, nav")
      .evaluateAll((all) =>
        all.filter((each) => each.scrollWidth > each.clientWidth).map(({ tagName }) => tagName),
      );
    expect(overflowing, path).toEqual([]);
  }
  expect((await page.locator(".user").boundingBox()).height).toBeLessThan(30);
});
