// On Node 20, each install compiles SQLite where no prebuilt binary can be fetched, which takes minutes.

import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { freePort, ROOT, Sandbox } from "../support/muster.js";
import { condaWith } from "../support/python.js";

function sandbox(env = {}) {
  const box = new Sandbox();
  onTestFinished(() => box.close());
  const run = async (cwd, program, ...args) => {
    const { code, stdout, stderr } = await box.spawnProgram(program, args, { cwd: box.path(cwd), env })
      .exited;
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

const README = readFileSync(join(ROOT, "README.md"), "utf8");
const START = /^npm start[^#]*/m.exec(README)[0];
const INSTALL = /To get the `muster` command: `([^`]+)`/.exec(README)[1];

test.each([
  [24, "12"],
  [22, "12"],
  [24, "as it comes"],
  [22, "as it comes"],
  [20, "as it comes"],
])("on Node %i with npm %s, the README's words run a job and install the command", async (node, npm) => {
  const env: Record<string, string> = {};
  const { box, run } = sandbox(env);
  const bin = await condaWith(`nodejs=${node}`);
  // An install goes to the prefix, and SQLite is compiled against the headers of the Node that runs it.
  Object.assign(env, { npm_config_prefix: box.path("prefix"), npm_config_nodedir: dirname(bin) });
  env.PATH = [box.path("prefix/bin"), bin, process.env.PATH].join(":");
  if (npm === "12") await run(".", "npm", "install", "-g", "npm@12");
  expect(await run(".", "node", "--version")).toMatch(new RegExp(`^v${node}\\.`));
  expect((await run(".", "npm", "--version")).startsWith("12.") || npm !== "12").toBe(true);

  await run(".", "git", "clone", "--quiet", ROOT, "clone");
  const listen = `--listen 127.0.0.1:${await freePort()}`;
  expect(await run("clone", "sh", "-c", `${START} ${listen}`)).toMatch(/hello/i);
  await run("clone", "sh", "-c", INSTALL);
  const installed = `muster dev --exit ${listen} prefix/lib/node_modules/muster/examples/hello.yaml`;
  expect(await run(".", "sh", "-c", `rm -rf clone && ${installed}`)).toMatch(/hello/i);
});
