// Usage, after a build: node test/simulator/run.mjs [--plant BUG] FIRST_SEED [LAST_SEED]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { plant } from "../support/planted-bugs.mjs";
import { bundleSimulator } from "./bundle.mjs";

const bug = process.argv[2] === "--plant" ? process.argv.splice(2, 2)[1] : undefined;
const dir = mkdtempSync(join(tmpdir(), "muster-simulator-"));
process.once("exit", () => rmSync(dir, { recursive: true }));
const program = join(dir, "simulator.mjs");
await bundleSimulator(program, bug && ((path, text) => plant(bug, path, text)));
await import(pathToFileURL(program).href);
