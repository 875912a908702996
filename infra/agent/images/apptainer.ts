// Apptainer runs in the job's account and session, so its containers are stopped and counted as host processes are.
import { isImageFile } from "../../../domain/capacity/obstacles.js";
import { SYSTEM_PATH } from "../process/programs.js";
import { type Step, stepScript } from "../process/script.js";
import type { Box } from "./box.js";
import { exportsOf, lineOf, REFUSE } from "./shell.js";

/** It also serves for `exec`, whose process gets a container of its own with the same image and mounts. */
export function apptainerScript(step: Step, box: Box, umask: string): string {
  const { runtime, image, account, mounts, gpus, hasCommand } = box;
  const { PATH = SYSTEM_PATH, TMPDIR } = runtime.env;
  const own = { PATH, HOME: account.home, ...(TMPDIR && { TMPDIR }), APPTAINER_SILENT: "true" };
  // Apptainer sets HOME itself, and complains of any other.
  const passed = Object.entries(step.env).flatMap(([name, value]) =>
    name === "HOME" ? [] : [[`APPTAINERENV_${name}`, value]],
  );
  const source = isImageFile(image) ? image : `docker://${image}`;
  const argv = [
    ...[runtime.path, hasCommand ? "exec" : "run", "--cleanenv", "--no-eval", `--pwd=${step.dir}`],
    ...mounts.map((path) => `--bind=${path}`),
    ...(gpus.length > 0 ? ["--nv"] : []),
    source,
    ...step.argv,
  ];
  const env = { ...own, ...Object.fromEntries(passed) };
  // A trial fills the account's cache, and tells Apptainer's failures from the job's. An image may lack `true`.
  const trial = `why=$(${exportsOf(own)}; ${lineOf([runtime.path, "exec", source, "true"])} 2>&1 </dev/null 5>&-)
case $why in
  *"Unable to handle"*) refuse no-image "$why" ;;
  *"could not open image"* | *"container creation failed"*) refuse no-container "$why" ;;
esac`;
  return `${REFUSE}\n${trial}\n${stepScript({ name: step.name, argv, env, dir: mounts[0] ?? "/" }, umask)}`;
}
