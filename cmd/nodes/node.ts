import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "@commander-js/extra-typings";
import { plural } from "../../domain/text.js";
import type { Moment } from "../../gen/muster/v1/moment_pb.js";
import {
  ListNodesResponseSchema,
  type Node,
  NodeSchema,
  NodeService,
} from "../../gen/muster/v1/node_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { nodeNamed } from "../../infra/client/wording/nodes.js";
import { TIMED_OUT } from "../support/failure.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { atOption } from "../support/options/moment.js";
import { parseDuration, parseName } from "../support/options/parsers.js";
import { note, printJson, show } from "../support/output/print.js";
import { nodeDetails, nodeTable } from "./describe.js";

const DRAIN_POLL_MS = 1000;

interface Named {
  readonly cluster?: string;
  readonly name: string;
}

function nodeCommand(name: string) {
  return clientCommand(name)
    .argument("<name>", "the node, as NAME or CLUSTER/NAME", parseName)
    .option("--cluster <name>", "its cluster, if several have a node of that name", parseName);
}

function named(text: string, { cluster }: { readonly cluster?: string }): Named {
  return cluster === undefined ? nodeNamed(text) : { cluster, name: text };
}

async function fetchNode(connection: Connection, { cluster, name }: Named, at?: Moment): Promise<Node> {
  const { nodes } = await retrying(connection, () =>
    connection.client(NodeService).listNodes({ cluster, name, at }),
  );
  const [node, other] = nodes.filter(({ spec }) => spec?.name === name);
  if (!node) throw new Error(`there ${at ? "was" : "is"} no node "${name}"`);
  if (other) throw new Error(`more than one cluster has a node "${name}"; name one with --cluster`);
  return node;
}

/** Gives the node as last seen, which still has jobs if the time ran out. */
async function untilEmpty(
  connection: Connection,
  first: Node,
  timeoutMs = Number.POSITIVE_INFINITY,
): Promise<Node> {
  const [name, deadline] = [first.spec?.name ?? "", Date.now() + timeoutMs];
  let [node, told] = [first, 0];
  while (node.jobIds.length > 0 && Date.now() < deadline) {
    if (!node.draining) throw new Error(`node ${name} was undrained before its jobs had ended`);
    const left = node.jobIds.length;
    if (left !== told)
      note(`Waiting for ${plural(left, "job")} on ${name}. After Ctrl-C it goes on draining.`);
    told = left;
    await sleep(Math.min(DRAIN_POLL_MS, Math.max(deadline - Date.now(), 0)));
    node = await fetchNode(connection, { cluster: node.cluster, name });
  }
  return node;
}

const list = clientCommand("list")
  .description("List the nodes, with what their jobs hold out of what they offer")
  .option("--cluster <name>", "only this cluster", parseName)
  .addOption(atOption("as they were then"))
  .action((options) =>
    withConnection(options, async (connection) => {
      const request = { cluster: options.cluster, at: options.at };
      const response = await retrying(connection, () => connection.client(NodeService).listNodes(request));
      show(options, ListNodesResponseSchema, response, ({ nodes }) => nodeTable(nodes));
    }),
  );

const showNode = nodeCommand("show")
  .description("Show a node in full, with its jobs")
  .addOption(atOption())
  .action((name, options) =>
    withConnection(options, async (connection) => {
      show(options, NodeSchema, await fetchNode(connection, named(name, options), options.at), nodeDetails);
    }),
  );

const drain = nodeCommand("drain")
  .description("Give a node no new jobs, and wait until those on it have ended")
  .option("--reason <text>", "why, for listings and the audit")
  .option("--gpu <index|uuid>", "only this GPU, while the others work on; this does not wait", parseName)
  .option("--evict", "stop its jobs now; they are queued again as after a lost node")
  .option("--no-wait", "return at once")
  .option("--timeout <duration>", `stop waiting after this long, and exit ${TIMED_OUT}`, parseDuration)
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const request = {
        node: named(name, options),
        reason: options.reason,
        evict: options.evict,
        gpu: options.gpu,
      };
      let node = await retrying(connection, () => connection.client(NodeService).drainNode(request));
      if (options.gpu) {
        if (options.json) printJson(NodeSchema, node);
        else
          note(
            `GPU ${options.gpu} of node ${name} takes no new jobs. "muster top" shows whether one still holds it.`,
          );
        return;
      }
      if (options.wait) node = await untilEmpty(connection, node, options.timeout);
      const left = node.jobIds.length;
      if (options.json) printJson(NodeSchema, node);
      else
        note(
          left > 0
            ? `Node ${name} is draining, with ${plural(left, "job")} left.`
            : `Node ${name} is drained.`,
        );
      if (options.wait && left > 0) process.exitCode = TIMED_OUT;
    }),
  );

const undrain = nodeCommand("undrain")
  .description("Let a node take jobs again, also one that was set aside")
  .option("--gpu <index|uuid>", "only this GPU", parseName)
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const request = { node: named(name, options), gpu: options.gpu };
      const node = await retrying(connection, () => connection.client(NodeService).undrainNode(request));
      if (options.json) printJson(NodeSchema, node);
      else
        note(
          options.gpu
            ? `GPU ${options.gpu} of node ${name} takes jobs again, unless it is faulty.`
            : `Node ${name} takes jobs again.`,
        );
    }),
  );

const remove = nodeCommand("remove")
  .description(
    "Declare a silent node dead. Its runs end as lost, and their jobs are queued again. " +
      "If they are alive after all, two copies run until its agent returns.",
  )
  .option("--reason <text>", "why, for listings and the audit")
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const request = { node: named(name, options), reason: options.reason };
      const node = await retrying(connection, () => connection.client(NodeService).removeNode(request));
      if (options.json) printJson(NodeSchema, node);
      else note(`Node ${name} is removed. It joins again if its agent returns.`);
    }),
  );

export const command = new Command("node")
  .description('A node is a machine that runs jobs. "muster agent" adds one.')
  .addCommand(list)
  .addCommand(showNode)
  .addCommand(drain)
  .addCommand(undrain)
  .addCommand(remove)
  .addHelpText(
    "after",
    examples([
      [
        'muster node drain gpu-3 --reason "new driver" && ssh gpu-3 reboot',
        "wait for its jobs, then reboot it",
      ],
      ["muster node show gpu-3 --at 03:12", "what ran there last night"],
    ]),
  );
