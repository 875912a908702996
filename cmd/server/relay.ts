import { Option } from "@commander-js/extra-typings";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { Link } from "../../infra/relay/link.js";
import { openRelayPort } from "../../infra/relay/port.js";
import { formatHostPort, isLoopback } from "../../infra/rpc/port/address.js";
import { parseTokenlessPort } from "../../infra/rpc/port/tokenless.js";
import { createLogger, LOG_LEVELS } from "../../infra/support/logger.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName } from "../support/options/parsers.js";
import { print } from "../support/output/print.js";

const ADVICE = 'run your own "muster relay", or have this one started with --any-user';

interface TargetFlags {
  readonly coordinator?: string;
  readonly tfData?: true;
  readonly tfDataLegacy?: true;
}

/** Asks the server, so that a wrong address, token or id is found now and not by the first client. */
async function targetOf(
  connection: Connection,
  { coordinator, tfData, tfDataLegacy }: TargetFlags,
): Promise<string> {
  if (coordinator) {
    const client = connection.client(CoordinatorService);
    const { id, endTime } = await retrying(connection, () => client.getCoordinator({ id: coordinator }));
    if (endTime) throw new Error(`coordinator ${id} has ended`);
    return `coordinator/${id}`;
  }
  if (!tfData && !tfDataLegacy)
    throw new Error("say what it stands for: --coordinator ID, --tf-data or --tf-data-legacy");
  await retrying(connection, () => connection.client(TokenService).getCaller({}));
  return tfData ? "tf-data" : "tf-data-legacy";
}

export const command = clientCommand("relay")
  .description(
    "Open a port for JAX or TensorFlow that outlives a restart or failover of the server, and print its " +
      "HOST:PORT. On loopback it admits only your own processes, whose calls go with your token.",
  )
  .addOption(
    new Option("--coordinator <id>", "stand for this coordinator")
      .argParser(parseName)
      .conflicts(["tfData", "tfDataLegacy"]),
  )
  .addOption(new Option("--tf-data", "stand for the tf.data dispatcher").conflicts("tfDataLegacy"))
  .option("--tf-data-legacy", "stand for the tf.data dispatcher's legacy API")
  .option(
    "--listen <host:port>",
    "port 0 picks a free one; beyond loopback, whoever reaches it is let in",
    parseName,
    "127.0.0.1:0",
  )
  .option("--any-user", "admit every account of this machine to a loopback port")
  .addOption(
    new Option("--log-level <level>", "how much to log").choices(LOG_LEVELS).default("info" as const),
  )
  .addHelpText(
    "after",
    examples([
      "muster relay --coordinator ID --listen 127.0.0.1:8476",
      [
        "muster relay --tf-data --listen 127.0.0.1:5050 --address a:50051,b:50051",
        "fails over between replicas",
      ],
    ]),
  )
  .action((options) =>
    withConnection(options, async (connection) => {
      const listen = parseTokenlessPort(options.listen);
      const target = await targetOf(connection, options);
      const signalled = untilSignal();
      const logger = createLogger({ level: options.logLevel });
      const link = new Link(connection.transport, logger);
      const admission = { anyUser: options.anyUser, advice: ADVICE };
      const relay = await openRelayPort({ listen, admission, logger, upstream: link, target });
      if (!isLoopback(listen.host))
        logger.warn("this port asks for no token, and other machines can reach it");
      const address = formatHostPort({ host: listen.host, port: relay.port });
      print(options.json ? JSON.stringify({ address, target }) : address);
      await signalled;
      await relay.close();
      link.close();
    }),
  );
