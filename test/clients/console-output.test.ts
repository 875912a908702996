import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { status, useConsole } from "../support/console.js";
import { eventually, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";
import { pythonWith } from "../support/python.js";

const muster = useMuster();
const { visit, linkTo, open, overTls } = useConsole(muster);
let python: string;
beforeAll(async () => {
  [python] = await Promise.all([pythonWith({ packages: ["tqdm==4.67.1"] }), muster.startAgent()]);
});

const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };
const untilFile = (name: string) => `until [ -e ${muster.path(name)} ]; do sleep 0.1; done`;
const card = (page: Page, name = "Output") => page.getByRole("region", { name, exact: true });
const shows = (page: Page, text: string, name?: string) =>
  card(page, name).locator(".xterm-rows").getByText(text).first().waitFor();

/** Those in view that are not blank. */
async function rows(page: Page): Promise<string[]> {
  const texts = await card(page).locator(".xterm-rows > div").allTextContents();
  return texts.map((text) => text.replaceAll("\u00a0", " ").trimEnd()).filter(Boolean);
}

async function download(page: Page): Promise<string> {
  const [file] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download" }).click(),
  ]);
  return readFileSync(await file.path(), "utf8");
}

test("tqdm's redraws use up nothing and hide no result, on a wide screen and on a phone", async () => {
  const script = `
import os, time
from tqdm import tqdm
print("FIRST LINE", flush=True)
for epoch in tqdm(range(2), desc="epochs", mininterval=0):
    for step in tqdm(range(11000), desc="steps", leave=False, mininterval=0, miniters=1, postfix={"lr": 0.0001}):
        pass
    time.sleep(0.1)
    print(f"RESULT epoch {epoch}", flush=True)
    time.sleep(0.1)
# The pipes keep no order, so a line can land in the middle of a redraw.
for stream, text in [(2, b"\\n"), (1, b"RESULT best\\n"), (2, b"\\x1b[A\\rdone     \\n")]:
    os.write(stream, text)
    time.sleep(0.1)
print("L" * 300 + "END")`;
  const id = await muster.submit(`${python} ${muster.write("bars.py", script)}`);
  await muster.untilState(id, JobState.SUCCEEDED);
  for (const options of [{}, PHONE]) {
    const page = await open(`jobs/${id}`, undefined, options);
    const shown = await eventually(async () => {
      const all = await rows(page);
      return all[0] === "FIRST LINE" && all.join("").endsWith("END") && all;
    });
    expect(shown.filter((row) => row.includes("RESULT"))).toEqual([
      "RESULT epoch 0",
      "RESULT epoch 1",
      "RESULT best",
    ]);
    expect(shown.join("")).toContain(`${"L".repeat(300)}END`);
    expect(shown.join("")).toContain("epochs: 100%");
    expect(shown.join("")).not.toContain("steps");
  }
});

test("text stands still while it is read or hidden, is searched, and is downloaded whole", async () => {
  const id = await muster.submit(`seq -f 'line %g.' 30000; ${untilFile("more")}; seq -f 'more %g.' 25000`);
  const page = await open(`jobs/${id}`, undefined, { hasTouch: true });
  await shows(page, "line 30000.");
  await page.getByText("The last 20,000 rows are shown").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.insertText("line 1234");
  await page.getByText("1 of 10").waitFor();
  await page.keyboard.press("Enter");
  await page.getByText("2 of 10").waitFor();
  const follow = page.getByRole("button", { name: "Follow" });
  await follow.waitFor();
  const read = await rows(page);
  expect(read).toContain("line 12341.");

  muster.write("more", "");
  await page.getByText(/It succeeded/).waitFor();
  for (const hidden of [true, false]) {
    await page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`);
    await page.waitForTimeout(500);
  }
  expect(await download(page)).toBe(await muster.output(id));
  expect(await rows(page)).toEqual(read);
  await follow.click();
  await shows(page, "more 25000.");

  await page.locator(".xterm").hover();
  const { x, y } = (await page.locator(".xterm").boundingBox()) as { x: number; y: number };
  const finger = await page.context().newCDPSession(page);
  for (const [type, down] of [
    ["touchStart", 200],
    ["touchMove", 250],
    ["touchMove", 300],
  ] as const)
    await finger.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x: x + 50, y: y + down }] });
  await finger.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await eventually(async () => !(await rows(page)).includes("more 25000."));
});

const HOSTILE =
  "\\033]0;title\\007\\033]52;c;c2VjcmV0\\007\\033]8;;http://127.0.0.1/\\007link\\033]8;;\\007" +
  "\\033[c\\033[>c\\033[6n\\033[?6n\\033[21t\\033[4\\044p\\033P\\044qm\\033\\134\\033]11;?\\007\\033[?1004h";

test("escape sequences can colour the output, and reach nothing else", async () => {
  const hiding = "\\033[3J\\033c\\033[?1049h\\033[?1000h";
  const id = await muster.submit(`printf 'kept\\n${HOSTILE}${hiding}\\n\\033[38;2;1;2;3mdone\\n'`);
  const page = await open(`jobs/${id}`, undefined, { permissions: ["clipboard-read", "clipboard-write"] });
  await shows(page, "done");
  expect(await rows(page)).toEqual(["kept", "link", "done"]);
  const styleOf = (text: string) =>
    page.evaluate(`(({ color, textDecorationLine }) => [color, textDecorationLine])(getComputedStyle(
      [...document.querySelectorAll(".xterm-rows span")].find((span) => span.textContent === "${text}")))`);
  expect(await styleOf("done")).toEqual(["rgb(1, 2, 3)", "none"]);
  expect(await styleOf("link")).toEqual(["rgb(216, 220, 230)", "none"]);
  expect(await page.title()).toMatch(/· Muster$/);
  expect(await page.evaluate("navigator.clipboard.readText()")).not.toContain("secret");
});

test.each([
  ["HTTP/1.1", visit, "http/1.1"],
  ["TLS", overTls, "h2"],
])("over %s, output and a shell go on through restarts of the server", async (_, browse, protocol) => {
  const stop = muster.path(`stop-${protocol.length}`);
  const id = await muster.submit(
    `n=0; until [ -e ${stop} ]; do n=$((n + 1)); printf "$n," ; printf "$n;\\n" >&2; sleep 0.1; done; echo over`,
  );
  const page = await browse(linkTo(`jobs/${id}`));
  expect(await page.evaluate(`performance.getEntriesByType("navigation")[0].nextHopProtocol`)).toBe(protocol);
  await shows(page, "3;");
  await page.getByRole("button", { name: "Open a shell" }).click();
  await card(page, "Shell").locator("textarea:focus").waitFor({ state: "attached" });
  await page.keyboard.type(
    `mark=$((6 * 7)); printf '${HOSTILE}'; echo in-$MUSTER_JOB_ID; read x; echo "<$x>"\n`,
  );
  await shows(page, `in-${id}`, "Shell");
  await page.keyboard.type("1 only\n");
  await shows(page, "<1 only>", "Shell");
  await page.getByLabel("Moment").press("Home");
  await page.getByText("The shell stays in the present").waitFor();
  await page.getByRole("button", { name: "Now" }).click();
  await shows(page, "<1 only>", "Shell");
  await card(page, "Shell").locator("textarea").focus();

  for (const signal of ["SIGKILL", "SIGTERM"] as const) {
    await muster.server.stop(signal);
    await status(page, "Reconnecting");
    await page.keyboard.type(`echo ${signal}-$mark\n`);
    await muster.start();
    await shows(page, `${signal}-42`, "Shell");
  }
  await page.keyboard.type("exit 3\n");
  await page.getByText("The shell has ended, with exit code 3").waitFor();
  await page.getByRole("button", { name: "Close the shell" }).click();
  await page.evaluate(`document.querySelector(".screen").style.height = "60000px"`);
  muster.write(stop.split("/").at(-1) as string, "");
  await muster.untilState(id, JobState.SUCCEEDED);
  await shows(page, "over");
  const whole = await muster.output(id);
  await eventually(async () => (await rows(page)).join("") === whole.replaceAll("\n", ""));
  expect(await download(page)).toBe(whole);
});

test("only a job's owner and admins are offered a shell, and only a page with output loads the terminal", async () => {
  await muster.ok(["queue", "create", "shared", "--grant", "group:everyone=submit,watch"]);
  const [ada, bo] = [await person(muster, "ada"), await person(muster, "bo")];
  const { jobs } = await ada.jobs.submitJobs({
    jobs: [shellJob("echo hers; sleep 600", { queue: "shared" })],
  });
  for (const [{ secret }, offers] of [
    [ada, 1],
    [bo, 0],
  ] as const) {
    const page = await open("jobs", secret);
    const link = page.getByRole("link", { name: jobs[0]?.jobId });
    await link.waitFor();
    expect(await page.evaluate(`customElements.get("adopted-style")`)).toBeUndefined();
    await link.click();
    await shows(page, "hers");
    await page.locator(".heading").getByText("running").waitFor();
    expect(await page.getByRole("button", { name: "Open a shell" }).count()).toBe(offers);
  }
});
