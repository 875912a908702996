import { Command } from "@commander-js/extra-typings";
import { quoted } from "../../domain/refusal.js";
import {
  DeleteTfDataDatasetResponseSchema,
  ListTfDataDatasetsResponseSchema,
  ListTfDataIterationsResponseSchema,
  ListTfDataWorkersResponseSchema,
  TfDataIterationSchema,
  TfDataService,
} from "../../gen/muster/v1/tf_data_service_pb.js";
import { clockOf } from "../support/clock.js";
import { Misuse } from "../support/failure.js";
import { askerOf, clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName, wholeNumber } from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";
import { datasetTable, iterationDetails, iterationTable, workerTable } from "./describe.js";

const DEFAULT_LIMIT = 50;
const MAX_LIMIT = 1_000;

const ask = askerOf(TfDataService);

function listingCommand(name: string) {
  return clientCommand(name).option(
    "--limit <n>",
    "how many to list",
    wholeNumber(1, MAX_LIMIT),
    DEFAULT_LIMIT,
  );
}

function noteMore({ nextPageToken }: { nextPageToken: string }): void {
  if (nextPageToken) note("There are older ones; see --limit.");
}

const list = listingCommand("list")
  .description("List iterations, newest first, with their progress")
  .option("--running", "leave out those that have ended")
  .action(async (options) => {
    const request = { runningOnly: options.running, pageSize: options.limit };
    const response = await ask(options, (tfData) => tfData.listTfDataIterations(request));
    const nowMs = await withConnection(options, clockOf);
    show(options, ListTfDataIterationsResponseSchema, response, ({ iterations }) =>
      iterationTable(iterations, nowMs),
    );
    noteMore(response);
  });

const showIteration = clientCommand("show")
  .description("Show an iteration's progress, its workers and what it has lost")
  .argument("<iteration>", "its id, or a job's name for its latest", parseName)
  .action(async (named, options) => {
    const request = /^\d{1,18}$/.test(named) ? { iterationId: BigInt(named) } : { jobName: named };
    const iteration = await ask(options, (tfData) => tfData.getTfDataIteration(request));
    show(options, TfDataIterationSchema, iteration, iterationDetails);
  });

const workers = clientCommand("workers")
  .description("List the workers")
  .option("--all", "also those that were dropped")
  .action(async (options) => {
    const response = await ask(options, (tfData) =>
      tfData.listTfDataWorkers({ includeDropped: options.all }),
    );
    show(options, ListTfDataWorkersResponseSchema, response, ({ workers }) => workerTable(workers));
  });

const datasets = listingCommand("datasets")
  .description("List the datasets, newest first")
  .action(async (options) => {
    const response = await ask(options, (tfData) => tfData.listTfDataDatasets({ pageSize: options.limit }));
    show(options, ListTfDataDatasetsResponseSchema, response, ({ datasets }) => datasetTable(datasets));
    noteMore(response);
  });

const deleteDataset = clientCommand("delete")
  .description("Delete a dataset of yours, with its jobs")
  .argument("<dataset>", "its id", parseName)
  .option("--owner <user>", "this user's dataset, for admins", parseName)
  .action((datasetId, options) =>
    withConnection(options, async (connection) => {
      const response = await connection
        .client(TfDataService)
        .deleteTfDataDataset({ datasetId, owner: options.owner });
      show(options, DeleteTfDataDatasetResponseSchema, response, () => []);
      note(`Deleted dataset ${datasetId}.`);
    }),
  );

export const command = new Command("tf-data")
  .description('An iteration is one epoch of a tf.data job. "muster serve --tf-data" dispatches them.')
  .addCommand(list, { isDefault: true })
  .addCommand(showIteration)
  .addCommand(workers)
  .addCommand(datasets)
  .addCommand(deleteDataset)
  .hook("preSubcommand", ({ args: [word], commands }, verb) => {
    // A word that names no verb would be passed to the default one.
    if (word === undefined || word.startsWith("-") || [verb.name(), ...verb.aliases()].includes(word)) return;
    throw new Misuse(
      `unknown command ${quoted(word)}: use ${commands.map((each) => each.name()).join(", ")}`,
    );
  })
  .addHelpText("after", examples(["muster tf-data list --running", "muster tf-data workers --all"]));
