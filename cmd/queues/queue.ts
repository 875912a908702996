import { create } from "@bufbuild/protobuf";
import { Command, Option } from "@commander-js/extra-typings";
import { Code, ConnectError } from "@connectrpc/connect";
import { type Queue, QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import {
  DeleteQueueResponseSchema,
  ListQueuesResponseSchema,
  QueueService,
  QueueStatusSchema,
} from "../../gen/muster/v1/queue_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { type ClientOptions, clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { atOption } from "../support/options/moment.js";
import { parseName } from "../support/options/parsers.js";
import { note, printJson, show } from "../support/output/print.js";
import { locatedBy } from "../support/submit-work.js";
import { doubtsAboutNames, warn } from "../support/warnings.js";
import { queueDetails, queueTable } from "./describe.js";
import { CLEARABLE, settingsCommand, withSettings } from "./settings.js";

const MAX_TRIES = 100;

const FLAGS = new Map([
  ["name", "the name"],
  ["priorityFactor", "--priority-factor"],
  ["resourceLimits", "--limit"],
  ["amountLimits", "--limit"],
  ["userLimits", "--user-limit"],
  ["defaultTimeSeconds", "--default-time"],
  ["permissions", "--grant"],
  ["labels", "--label"],
]);

const byFlag = locatedBy((path) => FLAGS.get(path.split(/[.[]/)[1] ?? "") ?? path);

function confirm(options: ClientOptions, done: string, queue: Queue): void {
  if (options.json) printJson(QueueSchema, queue);
  else note(`${done} queue ${queue.name}.`);
}

const createQueue = settingsCommand("create")
  .description("Create a queue")
  .action((name, options) =>
    withConnection(options, async (connection) => {
      warn(doubtsAboutNames({ ...options.limit, ...options.userLimit }));
      const queue = withSettings(create(QueueSchema, { name, priorityFactor: 1 }), options);
      confirm(options, "Created", await connection.client(QueueService).createQueue({ queue }).catch(byFlag));
    }),
  );

const update = settingsCommand("update")
  .description("Change a queue: add to its settings, after clearing any that --clear names")
  .addOption(new Option("--clear <settings...>", "empty these first").choices(CLEARABLE))
  .action((name, options) =>
    withConnection(options, async (connection) => {
      warn(doubtsAboutNames({ ...options.limit, ...options.userLimit }));
      const client = connection.client(QueueService);
      // Another admin's change in between, such as a cordon, must not be undone.
      for (let tries = 1; ; tries++) {
        const { queue: previous } = await retrying(connection, () => client.getQueue({ name }));
        const queue = withSettings(create(QueueSchema, previous), options);
        try {
          return confirm(
            options,
            "Updated",
            await retrying(connection, () => client.updateQueue({ queue, previous })),
          );
        } catch (error) {
          if (ConnectError.from(error).code !== Code.FailedPrecondition || tries === MAX_TRIES) byFlag(error);
        }
      }
    }),
  );

const list = clientCommand("list")
  .description("List the queues")
  .addOption(atOption("as they were then"))
  .action((options) =>
    withConnection(options, async (connection) => {
      const response = await retrying(connection, () =>
        connection.client(QueueService).listQueues({ at: options.at }),
      );
      show(options, ListQueuesResponseSchema, response, ({ queues }) => queueTable(queues));
    }),
  );

const showQueue = clientCommand("show")
  .description("Show a queue in full")
  .addOption(atOption())
  .argument("<name>", "the queue", parseName)
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const status = await retrying(connection, () =>
        connection.client(QueueService).getQueue({ name, at: options.at }),
      );
      show(options, QueueStatusSchema, status, queueDetails);
    }),
  );

const deleteQueue = clientCommand("delete")
  .description("Delete a queue that has no unfinished jobs")
  .argument("<name>", "the queue", parseName)
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const response = await connection.client(QueueService).deleteQueue({ name });
      if (!response.existed) throw new Error(`there is no queue "${name}"`);
      if (options.json) printJson(DeleteQueueResponseSchema, response);
      else note(`Deleted queue ${name}.`);
    }),
  );

function cordonCommand(verb: "cordon" | "uncordon", description: string) {
  const cordoned = verb === "cordon";
  return clientCommand(verb)
    .description(description)
    .argument("<name>", "the queue", parseName)
    .action((name, options) =>
      withConnection(options, async (connection) => {
        const queue = await retrying(connection, () =>
          connection.client(QueueService).cordonQueue({ name, cordoned }),
        );
        confirm(options, cordoned ? "Cordoned" : "Uncordoned", queue);
      }),
    );
}

export const command = new Command("queue")
  .description("A queue is a tenant's share of capacity: its weight, limits and permissions.")
  .addCommand(createQueue)
  .addCommand(list)
  .addCommand(showQueue)
  .addCommand(update)
  .addCommand(
    cordonCommand("cordon", "Start none of a queue's jobs; it still takes them, and running ones go on"),
  )
  .addCommand(cordonCommand("uncordon", "Start a queue's jobs again"))
  .addCommand(deleteQueue)
  .addHelpText(
    "after",
    examples([
      "muster queue create research --priority-factor 2 --limit nvidia.com/gpu=50% --group-owner ml",
      "muster queue update research --user-limit nvidia.com/gpu=4 --default-time 4h --max-time 7d",
      "muster queue update research --grant group:on-call=cancel,watch",
      ["muster submit queue.yaml", "create or replace a queue from a file"],
    ]),
  );
