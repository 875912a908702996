import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { kafkaClassPath } from "../support/kafka-jars.js";
import { Process } from "../support/process.js";
import type { Fault, Options } from "./faults.js";

/** Runs the faults in a network namespace of their own. All its processes end with the first. */
export async function trial(faults: readonly Fault[], options: Options = {}) {
  // The jars cannot be fetched from in there.
  await kafkaClassPath();
  const program = [process.execPath, fileURLToPath(new URL("run.mjs", import.meta.url))];
  const apart = ["--net", "--pid", "--mount-proc", "--kill-child"];
  const run = new Process("unshare", [...apart, ...program, JSON.stringify({ faults, ...options })], {});
  onTestFinished(() => run.signal("SIGKILL"));
  run.child.stderr.on("data", (text) => process.stderr.write(text));
  const { code, stdout, stderr } = await run.exited;
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}
