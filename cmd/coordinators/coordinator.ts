import { Command, Option } from "@commander-js/extra-typings";
import { JAX_JOB, jaxConfig, MAX_TASKS } from "../../domain/coordination/config.js";
import type { CoordinatorConfig } from "../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  CoordinatorSchema,
  CoordinatorService,
  ListCoordinatorsResponseSchema,
} from "../../gen/muster/v1/coordinator_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { clockOf } from "../support/clock.js";
import { type ClientOptions, clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName, wholeNumber } from "../support/options/parsers.js";
import { note, printJson, show } from "../support/output/print.js";
import { coordinatorDetails, coordinatorTable } from "./describe.js";
import {
  heartbeatTimeout,
  registerTimeout,
  shutdownTimeout,
  type TimeoutFlags,
  timeoutsOf,
} from "./timeouts.js";

const WHICH = "its id, or its job's";
const MAX_LISTED = 1000;

interface ConfigFlags extends TimeoutFlags {
  readonly tasks?: number;
  readonly recoverable?: true;
  readonly config?: string;
}

async function configOf(flags: ConfigFlags): Promise<CoordinatorConfig> {
  if (flags.config)
    return (await import("../../infra/formats/coordinator-config.js")).readConfig(flags.config);
  if (!flags.tasks) throw new Error("give --tasks N for JAX's settings, or --config FILE");
  return {
    ...jaxConfig(flags.tasks, timeoutsOf(flags)),
    recoverableJobs: flags.recoverable ? [JAX_JOB] : [],
  };
}

function confirm(options: ClientOptions, done: string, coordinator: Coordinator): void {
  if (options.json) printJson(CoordinatorSchema, coordinator);
  else note(`${done} coordinator ${coordinator.id}.`);
}

const onlyOnTheServer = (id: string): string =>
  `That port is on the server's machine alone. For ranks elsewhere, run "muster relay --coordinator ${id}" beside them, or have an admin give --listen.`;

const create = clientCommand("create")
  .description(
    "Create a coordinator for ranks that Muster does not start. It prints its id, then their HOST:PORT.",
  )
  .option("--tasks <count>", "this many ranks, with JAX's settings", wholeNumber(1, MAX_TASKS))
  .addOption(heartbeatTimeout)
  .addOption(registerTimeout)
  .addOption(shutdownTimeout)
  .option("--recoverable", "let the other ranks outlive one that fails, and let it rejoin")
  .addOption(
    new Option("--config <file>", "a CoordinationServiceConfig in JSON, YAML or text format")
      .argParser(parseName)
      .conflicts(["tasks", "heartbeatTimeout", "registerTimeout", "shutdownTimeout", "recoverable"]),
  )
  .option(
    "--listen <host:port>",
    "its port on the server, for admins; beyond loopback, whoever reaches it is let in (default: a free one on loopback)",
    parseName,
  )
  .addOption(
    new Option("--any-user", "admit every account of the server's machine to its loopback port").conflicts(
      "relayOnly",
    ),
  )
  .addOption(new Option("--relay-only", 'open no port: the ranks use "muster relay"').conflicts("listen"))
  .action((options) =>
    withConnection(options, async (connection) => {
      const request = {
        config: await configOf(options),
        listen: options.listen,
        relayOnly: options.relayOnly,
        anyUser: options.anyUser,
      };
      const created = await connection.client(CoordinatorService).createCoordinator(request);
      show(options, CoordinatorSchema, created, ({ id, address }) => (address ? [id, address] : [id]));
      if (created.address && !options.listen && !options.json) note(onlyOnTheServer(created.id));
    }),
  );

const list = clientCommand("list")
  .description("List the coordinators that have not ended, newest first")
  .option("--ended", "also those that have")
  .option("--job <id>", "only this job's, one for each run", parseName)
  .action((options) =>
    withConnection(options, async (connection) => {
      const { ended, job } = options;
      const request = { includeEnded: ended || job !== undefined, jobId: job, pageSize: MAX_LISTED };
      const response = await retrying(connection, () =>
        connection.client(CoordinatorService).listCoordinators(request),
      );
      const nowMs = await clockOf(connection);
      show(options, ListCoordinatorsResponseSchema, response, ({ coordinators }) =>
        coordinatorTable(coordinators, nowMs),
      );
      if (response.coordinators.length === 0 && !request.includeEnded && !options.json)
        note('None is running. "--ended" lists those that have ended.');
      if (response.nextPageToken) note(`These are the newest ${MAX_LISTED}.`);
    }),
  );

const showOne = clientCommand("show")
  .description("Show who failed first, when each rank was last heard, and who waits at which barrier")
  .argument("<coordinator|job>", WHICH, parseName)
  .action((id, options) =>
    withConnection(options, async (connection) => {
      const coordinator = await retrying(connection, () =>
        connection.client(CoordinatorService).getCoordinator({ id }),
      );
      const nowMs = await clockOf(connection);
      show(options, CoordinatorSchema, coordinator, () => coordinatorDetails(coordinator, nowMs));
    }),
  );

const fail = clientCommand("fail")
  .description("End a hung gang: every rank gets an error, and a job with retries left runs again")
  .argument("<coordinator|job>", WHICH, parseName)
  .option("--reason <text>", "why, for the ranks and the record")
  .action((id, options) =>
    withConnection(options, async (connection) => {
      const request = { id, reason: options.reason };
      confirm(options, "Failed", await connection.client(CoordinatorService).failCoordinator(request));
    }),
  );

const deleteOne = clientCommand("delete")
  .description("End a coordinator that was created by hand; its record stays")
  .argument("<id>", "its id", parseName)
  .action((id, options) =>
    withConnection(options, async (connection) => {
      confirm(options, "Deleted", await connection.client(CoordinatorService).deleteCoordinator({ id }));
    }),
  );

export const command = new Command("coordinator")
  .description(
    'A coordinator keeps the ranks of a JAX gang together. "muster run --jax" makes one for each run.',
  )
  .addCommand(create)
  .addCommand(list)
  .addCommand(showOne)
  .addCommand(fail)
  .addCommand(deleteOne)
  .addHelpText(
    "after",
    examples([
      "muster coordinator create --tasks 16",
      ["muster coordinator show JOB", "a live view, or a post-mortem"],
      'muster coordinator fail JOB --reason "stuck in all-reduce"',
    ]),
  );
