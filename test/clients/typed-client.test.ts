// The examples import the package by its name, so they go through its exports.
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT, useMuster } from "../support/muster.js";

const example = (name) => join(ROOT, "examples/client", name);

const site = createServer(async ({ url }, response) => {
  if (url !== "/browser.js")
    return response.setHeader("content-type", "text/html").end(readFileSync(example("index.html")));
  const { outputFiles } = await build({ entryPoints: [example("browser.mjs")], bundle: true, write: false });
  response.setHeader("content-type", "text/javascript").end(outputFiles[0].text);
});
const origin = () => `http://127.0.0.1:${site.address().port}`;

const muster = useMuster(async () => {
  await once(site.listen(0, "127.0.0.1"), "listening");
  return { args: ["--allow-origin", origin()] };
});
beforeAll(() => muster.startAgent());
afterAll(() => void site.close());

test("the Node example runs a job", async () => {
  const outcome = await muster.spawnProgram(process.execPath, [example("node.mjs")]).exited;
  expect(outcome).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Hello from Node\n.* is SUCCEEDED\n$/s),
    stderr: "",
  });
});

test("the browser example follows jobs from another origin", async () => {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  await page.goto(origin());
  await page.getByLabel("Server").fill(muster.url);
  await page.getByLabel("Token").fill(muster.token);
  await page.getByRole("button").click();
  await page.getByText("At position").waitFor();
  await muster.submit("true", { spec: { name: "<b>live</b>" } });
  expect(await page.getByText("live</b>: SUCCEEDED").textContent()).toBe("<b>live</b>: SUCCEEDED");
});

test("the exports have types", async () => {
  const source = `import { createMusterClient } from "muster";
import { createMusterClient as forWeb } from "muster/web";
import type { QueueStatus } from "muster/v1/queue_service";
export const queues: QueueStatus[] = (await createMusterClient().queues.listQueues({})).queues;
// @ts-expect-error
await forWeb({ address: "" }).jobs.getJob({ job: "" });
`;
  const file = muster.write("user/main.mts", source);
  mkdirSync(muster.path("user/node_modules"));
  symlinkSync(ROOT, muster.path("user/node_modules/muster"));
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023"];
  expect(
    await muster.spawnProgram(join(ROOT, "node_modules/.bin/tsc"), [...flags, file]).exited,
  ).toMatchObject({ code: 0, stdout: "" });
});
