import type { Executor, ExecutorEvents } from "../executor.js";
import { Gpus } from "../gpus/gpus.js";
import { Images } from "../images/images.js";
import { tagPrefixOf } from "./adoption.js";
import { claimCgroup, inheritedCgroup } from "./cgroups.js";
import { ProcessExecutor } from "./executor.js";
import { JobFiles } from "./job-files.js";
import { describeNode } from "./node.js";
import type { ProcessOptions } from "./options.js";
import { chooseAccounts } from "./run-as.js";
import { segmentBytesFor } from "./segments.js";

export async function openProcessExecutor(
  options: ProcessOptions,
  events: ExecutorEvents,
): Promise<Executor> {
  if (process.platform === "win32") throw new Error("the process executor needs Linux or macOS");
  const { accountFor, soleUser } = await chooseAccounts(options.runAs, options.dir, options.logger);
  const cgroup = claimCgroup(options.logger, options.cgroup ?? inheritedCgroup());
  const spec = describeNode(options, cgroup ? "cgroup" : "watchdog");
  const gpus = await Gpus.open(options);
  const images = await Images.open(options);
  const executor = new ProcessExecutor(options, events, { ...spec, soleUser }, gpus, {
    host: spec.host,
    images,
    segmentBytes: segmentBytesFor(options.outputLimitBytes),
    tagPrefix: tagPrefixOf(options.dir),
    hooks: options.hooks ?? [],
    files: options.transport && new JobFiles(options.dir, options.transport),
    accountFor,
    cgroup,
  });
  await executor.adopt().catch((error: unknown) => executor.close().then(() => Promise.reject(error)));
  return executor;
}
