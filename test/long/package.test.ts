// Each install compiles SQLite where no prebuilt binary can be fetched, which takes minutes.
import { readdirSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { freePort, ROOT, Sandbox } from "../support/muster.js";

function sandbox() {
  const box = new Sandbox();
  onTestFinished(() => box.close());
  const run = async (cwd, program, ...args) => {
    const { code, stdout, stderr } = await box.spawnProgram(program, args, { cwd: box.path(cwd) }).exited;
    expect(code, `${program} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  };
  return { box, run };
}

async function installAndRunAJob({ box, run }, source) {
  box.write("user/package.json", "{}");
  await run("user", "npm", "install", "--no-audit", "--no-fund", source);
  const muster = box.path("user/node_modules/.bin/muster");
  const hello = "node_modules/muster/examples/hello.yaml";
  const listen = `127.0.0.1:${await freePort()}`;
  expect(await run("user", muster, "dev", "--exit", "--listen", listen, hello)).toMatch(/hello/i);
}

test("installed from npm pack, it runs a job", async () => {
  const place = sandbox();
  await place.run(".", "npm", "pack", ROOT);
  const tarball = readdirSync(place.box.dir).find((name) => name.endsWith(".tgz"));
  await installAndRunAJob(place, place.box.path(tarball));
});

test("installed from a git URL, it runs a job", async () => {
  await installAndRunAJob(sandbox(), `git+${pathToFileURL(ROOT).href.replace(/\/$/, "")}`);
});
