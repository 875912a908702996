import { Command } from "@commander-js/extra-typings";
import { PriorityClassSchema } from "../../gen/muster/v1/queue_pb.js";
import { ListPriorityClassesResponseSchema, QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName, refuse } from "../support/options/parsers.js";
import { note, printJson, show } from "../support/output/print.js";
import { table } from "../support/output/table.js";

function parsePriority(text: string): number {
  const value = /^-?\d+$/.test(text) ? Number(text) : Number.NaN;
  return value === (value | 0) ? value : refuse("write a whole number that fits in 32 bits, such as 2000");
}

const list = clientCommand("list")
  .description("List the classes, the highest first")
  .action((options) =>
    withConnection(options, async (connection) => {
      const response = await retrying(connection, () =>
        connection.client(QueueService).listPriorityClasses({}),
      );
      show(options, ListPriorityClassesResponseSchema, response, ({ priorityClasses }) =>
        table(priorityClasses, {
          NAME: ({ name }) => name,
          PRIORITY: ({ priority }) => priority,
          PREEMPTIBLE: ({ preemptible }) => (preemptible ? "yes" : "no"),
        }),
      );
    }),
  );

const set = clientCommand("set")
  .description("Create a class, or replace it")
  .argument("<name>", "the class", parseName)
  .requiredOption(
    "--priority <number>",
    'its jobs may evict those of a lower class; "default" has 1000',
    parsePriority,
  )
  .option("--preemptible", "its jobs may also be evicted when their queue is above its fair share")
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const priorityClass = { name, priority: options.priority, preemptible: options.preemptible };
      const stored = await retrying(connection, () =>
        connection.client(QueueService).setPriorityClass({ priorityClass }),
      );
      if (options.json) printJson(PriorityClassSchema, stored);
      else note(`Stored priority class ${name}.`);
    }),
  );

export const command = new Command("priority-class")
  .description("A priority class says which jobs may evict which.")
  .addCommand(list)
  .addCommand(set)
  .addHelpText(
    "after",
    examples([
      "muster priority-class set urgent --priority 2000",
      "muster run --priority-class urgent -- ./fix.sh",
    ]),
  );
