import { resolve } from "node:path";
import { Option } from "@commander-js/extra-typings";
import { parseQuantity, toMillis } from "../../domain/capacity/quantity.js";
import { type Agent, DEFAULT_CLUSTER, startAgent } from "../../infra/agent/agent.js";
import { optimizeLightly } from "../../infra/agent/compiler.js";
import { parseRight, type Right } from "../../infra/agent/kubernetes/allowances.js";
import { SELF } from "../../infra/agent/process/run-as.js";
import { isShuttingDown } from "../../infra/agent/shutdown.js";
import type { Connection } from "../../infra/client/connection.js";
import { createLogger, LOG_LEVELS, type Logger } from "../../infra/support/logger.js";
import { defaultAgentDir } from "../../infra/support/paths.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import {
  checked,
  collectList,
  collectPairs,
  collectQuantities,
  parseDuration,
  parseMemory,
  parseName,
  parseQuantityText,
  refuse,
} from "../support/options/parsers.js";
import { doubtsAboutNames, warn } from "../support/warnings.js";
import { imageOptions, mountOption, runtimeOption } from "./image-options.js";

function parseOutputLimit(text: string): number {
  const quantity = parseQuantity(parseMemory(text));
  const bytes = quantity ? Number(toMillis(quantity) / 1000n) : 0;
  if (bytes < 2 ** 16 || bytes > 2 ** 31) refuse("write a size from 64Ki to 2Gi");
  return bytes;
}

function parseInterval(text: string): number {
  const ms = parseDuration(text);
  return ms >= 1000 && ms <= 3_600_000 ? ms : refuse("write a time from 1s to 1h");
}

const PROCESS_FLAGS = "For the process executor:";
const KUBERNETES_FLAGS = "For the Kubernetes executor:";

function parseDomain(text: string): string {
  return /^[a-z0-9-]+(\.[a-z0-9-]+)*$/.test(text)
    ? text
    : refuse("write a domain in lower case, such as jobs.example.org");
}

const agentCommand = clientCommand("agent")
  .description(
    "Add this machine, or a Kubernetes cluster's nodes, to a cluster, and run its jobs. " +
      "Jobs go on when the agent stops, and the next agent on the same directory adopts them.",
  )
  .option("--dir <dir>", "where to keep the jobs' state and output", parseName, defaultAgentDir())
  .option("--cluster <name>", "the cluster to join", parseName, DEFAULT_CLUSTER)
  .addOption(
    new Option("--executor <kind>", "what runs the pods")
      .choices(["process", "kubernetes"] as const)
      .default("process" as const),
  )
  .option("--label <key=value>", "a label for jobs to select", collectPairs)
  .option("--lifetime <duration>", "leave after this long, and requeue the running jobs", parseDuration)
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
  .optionsGroup(PROCESS_FLAGS)
  .option("--node <name>", "this node's name (default: the host name)", parseName)
  .option("--advertise <host>", "how other nodes reach this one (default: the host name)", parseName)
  .option("--cpu <n>", "CPUs to offer (default: detected)", parseQuantityText)
  .option("--memory <quantity>", "memory to offer, such as 64Gi (default: detected)", parseMemory)
  .option("--resource <name=quantity>", "offer another resource, such as nvidia.com/gpu=4", collectQuantities)
  .option(
    "--ignore-gpu <index|uuid>",
    "leave out a card, such as the display's; repeat for more",
    collectList,
  )
  .option(
    "--health-check <command>",
    "a shell command that fails when the node or a GPU is unwell",
    parseName,
  )
  .option(
    "--probe-interval <duration>",
    "how often to probe the GPUs and sample the jobs (default: 10s)",
    parseInterval,
  )
  .addOption(new Option("--no-isolation", "as root, do not keep jobs to their GPUs and CPUs"))
  .option("--accelerator <type>", "the accelerator type of this node's slice", parseName)
  .option("--slice <name>", "the slice that this node is part of", parseName)
  .addOption(runtimeOption())
  .addOption(mountOption())
  .option("--ignore-images", "take jobs that name an image, and run their commands on the host")
  .option(
    "--run-as <submitter|self|user>",
    "run every job as its owner, in the agent's own account, or as this Unix user " +
      "(default: as root, users' jobs run as their owners; otherwise only your jobs and admins' are taken)",
    parseName,
  )
  .option("--cgroup <dir>", "a cgroup (v2) in which to make one for each job", (dir) =>
    resolve(parseName(dir)),
  )
  .optionsGroup(KUBERNETES_FLAGS)
  .option("--kubeconfig <file>", "how to reach it (default: as kubectl, or the pod's account)", parseName)
  .option("--kube-context <name>", "the kubeconfig's context (default: the current one)", parseName)
  .option("--node-selector <selector>", "offer only these nodes, such as pool=batch", parseName)
  .option(
    "--allow <what[=name]>",
    "let users' pods use what only admins' may, such as hostPath=/data or namespace=ml; repeat for more",
    (text, earlier: Right[] = []) => [...earlier, checked(parseRight)(text)],
  )
  .option("--ingress-domain <domain>", "give ingresses host names under this domain", parseDomain)
  .option("--ingress-class <name>", "their class (default: the cluster's)", parseName)
  .option(
    "--start-timeout <duration>",
    "give up a pod that has not started by then (default: 15m)",
    parseDuration,
  )
  .addHelpText(
    "after",
    examples([
      ["muster agent", "Offer all of this machine to the server that runs on it"],
      ["muster agent --address head:50051 --cpu 28 --label disk=nvme", "Join another machine's server"],
      ["sudo -E muster agent", "Run each user's jobs in their own account"],
      ["srun muster agent --dir /tmp/muster-$USER --idle-exit 10m", "Lend a Slurm allocation"],
      ["muster agent --executor kubernetes --cluster cloud", "Offer the cluster that kubectl points to"],
    ]),
  );

type AgentFlags = ReturnType<typeof agentCommand.opts>;

function checkFlags(flags: AgentFlags): void {
  const otherGroup = flags.executor === "process" ? KUBERNETES_FLAGS : PROCESS_FLAGS;
  const misplaced = agentCommand.options.find(
    (option) =>
      option.helpGroupHeading === otherGroup &&
      agentCommand.getOptionValueSource(option.attributeName()) === "cli",
  );
  if (misplaced) throw new Error(`${misplaced.long} does not apply to --executor ${flags.executor}`);
  if (Boolean(flags.accelerator) !== Boolean(flags.slice)) {
    throw new Error("--accelerator and --slice go together");
  }
  if (flags.runAs && flags.runAs !== SELF && flags.token) {
    throw new Error("jobs could read --token in the list of processes: with --run-as, set MUSTER_TOKEN");
  }
}

async function start(flags: AgentFlags, connection: Connection, logger: Logger): Promise<Agent> {
  const settings = {
    ...flags,
    ...imageOptions(flags),
    logger,
    resources: flags.resource,
    labels: flags.label,
    outputLimitBytes: flags.outputLimit,
    keepOutputMs: flags.keepOutput,
    lifetimeMs: flags.lifetime,
    idleExitMs: flags.idleExit,
    probeIntervalMs: flags.probeInterval,
    startTimeoutMs: flags.startTimeout,
  };
  // Kubernetes' client is slow to load.
  const kubernetes =
    flags.executor === "kubernetes" ? await import("../../infra/agent/kubernetes/executor.js") : undefined;
  const executor = kubernetes?.openKubernetesExecutor.bind(undefined, settings);
  return startAgent({ ...settings, connection, executor });
}

export const command = agentCommand.action((flags) =>
  withConnection(flags, async (connection) => {
    checkFlags(flags);
    warn(doubtsAboutNames(flags.resource));
    const logger = createLogger({ level: flags.logLevel });
    const signalled = untilSignal().then(() => undefined);
    const agent = await start(flags, connection, logger);
    optimizeLightly();
    const outcome = await Promise.race([signalled, agent.failed, agent.due]);
    const shutdown = !outcome && flags.executor === "process" && (await isShuttingDown());
    const reason =
      typeof outcome === "string" ? outcome : shutdown ? "its node was shutting down" : undefined;
    if (reason) logger.info({ reason }, "leaving");
    // An agent that was meant to leave has no successor to adopt its jobs.
    const stopJobs = shutdown || flags.lifetime !== undefined || flags.idleExit !== undefined;
    await agent.close({ stopJobs, reason });
    if (outcome instanceof Error) throw outcome;
  }),
);
