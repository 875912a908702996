import { Option } from "@commander-js/extra-typings";
import { parseQuantity, toMillis } from "../domain/capacity/quantity.js";
import { DEFAULT_CLUSTER, startAgent } from "../infra/agent/agent.js";
import { ownAccount } from "../infra/agent/process/accounts.js";
import { createLogger, LOG_LEVELS, type Logger } from "../infra/logger.js";
import { defaultAgentDir } from "../infra/paths.js";
import { doubtsAboutNames, warn } from "./jobs/warnings.js";
import { untilSignal } from "./lifecycle.js";
import { clientCommand, withConnection } from "./options/client.js";
import { examples } from "./options/help.js";
import {
  collectPairs,
  collectQuantities,
  parseDuration,
  parseMemory,
  parseName,
  parseQuantityText,
  refuse,
} from "./options/parsers.js";

function parseOutputLimit(text: string): number {
  const quantity = parseQuantity(parseMemory(text));
  const bytes = quantity ? Number(toMillis(quantity) / 1000n) : 0;
  if (bytes < 2 ** 16 || bytes > 2 ** 31) refuse("write a size from 64Ki to 2Gi");
  return bytes;
}

function warnOfOwnAccount(logger: Logger): void {
  logger.warn(
    `every user's jobs will run as ${ownAccount().name}, and can read that account's files and this agent's token. On a shared cluster, use --run-as submitter`,
  );
}

export const command = clientCommand("agent")
  .description(
    "Add this machine to a cluster, and run its jobs. " +
      "Jobs go on when the agent stops, and the next agent on the same directory adopts them.",
  )
  .option("--dir <dir>", "where to keep the jobs' state and output", parseName, defaultAgentDir())
  .option("--cluster <name>", "the cluster to join", parseName, DEFAULT_CLUSTER)
  .option("--node <name>", "this node's name (default: the host name)", parseName)
  .option("--advertise <host>", "how other nodes reach this one (default: the host name)", parseName)
  .option("--cpu <n>", "CPUs to offer (default: detected)", parseQuantityText)
  .option("--memory <quantity>", "memory to offer, such as 64Gi (default: detected)", parseMemory)
  .option("--resource <name=quantity>", "offer another resource, such as nvidia.com/gpu=4", collectQuantities)
  .option("--label <key=value>", "a label for jobs to select", collectPairs)
  .option("--accelerator <type>", "the accelerator type of this node's slice", parseName)
  .option("--slice <name>", "the slice that this node is part of", parseName)
  .option("--ignore-images", "take jobs that name an image, and run their commands on the host")
  .option(
    "--run-as <submitter|user>",
    "run each job as its owner's Unix user, or as this one; needs root",
    parseName,
  )
  .option(
    "--lifetime <duration>",
    "leave after this long, and send running jobs back to their queues",
    parseDuration,
  )
  .option("--idle-exit <duration>", "leave after this long with no job", parseDuration)
  .option(
    "--output-limit <size>",
    "keep this much of the end of each stream (default: 64Mi)",
    parseOutputLimit,
  )
  .option("--keep-output <duration>", "keep a finished job's output this long (default: 7d)", parseDuration)
  .addOption(
    new Option("--log-level <level>", "how much to log").choices(LOG_LEVELS).default("info" as const),
  )
  .addHelpText(
    "after",
    examples([
      ["muster agent", "Offer all of this machine to the server that runs on it"],
      ["muster agent --address head:50051 --cpu 28 --label disk=nvme", "Join another machine's server"],
      ["sudo -E muster agent --run-as submitter", "Run each user's jobs in their own account"],
      ["srun muster agent --dir /tmp/muster-$USER --idle-exit 10m", "Lend a Slurm allocation"],
    ]),
  )
  .action((options) =>
    withConnection(options, async (connection) => {
      if (Boolean(options.accelerator) !== Boolean(options.slice)) {
        throw new Error("--accelerator and --slice go together");
      }
      if (options.runAs && options.token) {
        throw new Error("jobs could read --token in the list of processes: with --run-as, set MUSTER_TOKEN");
      }
      warn(doubtsAboutNames(options.resource));
      const logger = createLogger({ level: options.logLevel });
      const signalled = untilSignal();
      const agent = await startAgent({
        ...options,
        connection,
        logger,
        resources: options.resource,
        labels: options.label,
        outputLimitBytes: options.outputLimit,
        keepOutputMs: options.keepOutput,
        lifetimeMs: options.lifetime,
        idleExitMs: options.idleExit,
      });
      if (!options.runAs) void agent.ready.then(() => warnOfOwnAccount(logger));
      const outcome = await Promise.race([signalled.then(() => undefined), agent.failed, agent.due]);
      if (typeof outcome === "string") logger.info({ reason: outcome }, "the node is leaving");
      // An agent that was meant to leave has no successor to adopt its jobs.
      const stopJobs = options.lifetime !== undefined || options.idleExit !== undefined;
      await agent.close({ stopJobs, reason: typeof outcome === "string" ? outcome : undefined });
      if (outcome instanceof Error) throw outcome;
    }),
  );
