import { resolve } from "node:path";
import { Command, Option } from "@commander-js/extra-typings";
import { announceLocalServer } from "../../infra/client/local-server.js";
import { ReadModelsDamaged } from "../../infra/engine/read-models.js";
import { DEFAULT_SNAPSHOT_EVENTS } from "../../infra/engine/snapshots/snapshots.js";
import { DEFAULT_LIMITS } from "../../infra/rpc/guards/limits.js";
import { parseOrigin } from "../../infra/rpc/guards/site.js";
import { parseHostPort } from "../../infra/rpc/port/address.js";
import { type Server, type ServerOptions, startServer } from "../../infra/server/server.js";
import { createLogger, LOG_LEVELS, type Logger } from "../../infra/support/logger.js";
import { adminTokenPath, defaultServerDir } from "../../infra/support/paths.js";
import { VERSION } from "../../infra/support/version.js";
import { untilSignal } from "../support/lifecycle.js";
import { examples } from "../support/options/help.js";
import { brokersInEnvironment, kafkaOptions, withKafkaSecurity } from "../support/options/kafka.js";
import {
  checked,
  collectList,
  parseCount,
  parseDuration,
  parseName,
  refuse,
} from "../support/options/parsers.js";
import { tfDataOptions, withTfData } from "../tf-data/server-flags.js";
import { tuneHeap } from "./heap.js";

const DEFAULT_LISTEN = "127.0.0.1:50051";
const DEFAULT_LEASE_TIMEOUT = "2m";

function collectOrigins(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...collectList(text).map(checked(parseOrigin))];
}

function collectHosts(text: string, earlier: string[] = []): string[] {
  const hosts = collectList(text);
  if (hosts.some((host) => !/^(\*\.)?[\w.-]+$/.test(host)))
    refuse("write a host name alone, such as head.lab");
  return [...earlier, ...hosts];
}

function parseKeep(text: string): number {
  const ms = Math.ceil(parseDuration(text));
  return ms >= 1000 ? ms : refuse("write at least 1s");
}

/** A command with the server's flags. */
export function serveCommand(name: string) {
  return withTfData(withKafkaSecurity(new Command(name)))
    .option("--dir <dir>", "where the server keeps its log and read models", parseName, defaultServerDir())
    .addOption(
      new Option("--listen <host:port>", "the one port for every protocol; port 0 picks a free one")
        .argParser(checked(parseHostPort))
        .default(parseHostPort(DEFAULT_LISTEN), DEFAULT_LISTEN),
    )
    .option("--advertise <host:port>", "where other machines reach this server", parseName)
    .option("--kafka <brokers>", "keep the log in Kafka, at HOST:PORT,… (or MUSTER_KAFKA)", collectList)
    .option("--topic <name>", 'the Kafka topic (default: "muster")', parseName)
    .option(
      "--snapshot-every <events>",
      "take a snapshot once so many events have followed the last; 0 for never",
      parseCount,
      DEFAULT_SNAPSHOT_EVENTS,
    )
    .option("--no-auth", "ask for no token, and make every caller an admin; on loopback only")
    .option(
      "--rainbow-secret <secret>",
      "serve Rainbow's API; clusters register with this (or MUSTER_RAINBOW_SECRET)",
      parseName,
    )
    .option(
      "--rainbow-public-satisfy",
      "tell anyone which clusters match a jobspec, as Rainbow's clients expect",
    )
    .addOption(
      new Option(
        "--no-tls",
        "speak plain text beyond loopback too, so that tokens cross the network in the clear",
      ).conflicts("tlsCert"),
    )
    .option(
      "--tls-cert <file>",
      "serve TLS with this PEM certificate chain (default: one that the server makes)",
      parseName,
    )
    .option("--tls-key <file>", "the certificate's PEM key", parseName)
    .option("--tls-ca <file>", "trust these certificates in the other servers of this log", parseName)
    .option("--allow-host <name>", "another name that clients know this server by; repeatable", collectHosts)
    .option("--allow-origin <origin>", "a site whose pages may call this server; repeatable", collectOrigins)
    .option(
      "--rate-limit <calls>",
      "calls a second for each caller but admins; 0 for no limit",
      parseCount,
      DEFAULT_LIMITS.callsPerSecond,
    )
    .addOption(
      new Option(
        "--lease-timeout <duration>",
        "how long an agent may be silent before its jobs with --requeue or --retries run elsewhere",
      )
        .argParser(parseDuration)
        .default(parseDuration(DEFAULT_LEASE_TIMEOUT), DEFAULT_LEASE_TIMEOUT),
    )
    .option(
      "--keep-payloads <duration>",
      "keep an ended job's environment and directory this long, for a retry (default: 7d)",
      parseKeep,
    )
    .option(
      "--notify-command <command>",
      'a shell command that gets each notice of "run --notify" as JSON',
      parseName,
    )
    .addOption(new Option("--log-level <level>", "how much to log on standard error").choices(LOG_LEVELS));
}

export type ServeFlags = ReturnType<ReturnType<typeof serveCommand>["opts"]>;

function serverOptions(flags: ServeFlags, logger: Logger): ServerOptions {
  const { tlsCert, tlsKey, advertise, topic } = flags;
  if (!tlsCert !== !tlsKey) throw new Error("--tls-cert and --tls-key go together");
  return {
    dir: resolve(flags.dir),
    logger,
    listen: flags.listen,
    advertise,
    kafka: kafkaOptions(flags, flags.kafka ?? brokersInEnvironment(), topic),
    snapshotEvery: flags.snapshotEvery,
    auth: flags.auth,
    rainbowSecret: flags.rainbowSecret ?? process.env.MUSTER_RAINBOW_SECRET,
    rainbowPublicSatisfy: flags.rainbowPublicSatisfy,
    tls: flags.tls && (tlsCert && tlsKey ? { certPath: tlsCert, keyPath: tlsKey } : undefined),
    tlsCaPath: flags.tlsCa,
    allowedHosts: flags.allowHost,
    allowedOrigins: flags.allowOrigin,
    limits: { callsPerSecond: flags.rateLimit },
    leaseTimeoutMs: flags.leaseTimeout,
    keepPayloadsMs: flags.keepPayloads,
    notifyCommand: flags.notifyCommand,
    tfData: tfDataOptions(flags),
  };
}

/** Starts a server that this user's clients find unaided. */
export async function startServing(
  flags: ServeFlags & { readonly exit?: boolean },
  logger: Logger = createLogger({ level: flags.logLevel }),
): Promise<Server> {
  tuneHeap();
  const server = await startServer(serverOptions(flags, logger));
  const { address, dir, adminToken, pin } = server;
  let withdraw: (() => void) | undefined;
  try {
    withdraw = announceLocalServer({
      address,
      token: adminToken,
      pin,
      kind: flags.exit ? "passing" : undefined,
    });
  } catch (error) {
    // A service account often has no home to write to.
    logger.warn({ reason: (error as Error).message }, "this user's clients will need --address and --token");
  }
  logger.info(
    { address, dir, pin, tokenFile: adminToken && adminTokenPath(dir), version: VERSION },
    "listening",
  );
  return {
    ...server,
    async close() {
      withdraw?.();
      await server.close();
    },
  };
}

async function serveUntilStopped(flags: ServeFlags, logger: Logger): Promise<void> {
  const server = await startServing(flags, logger);
  const cause = await Promise.race([untilSignal(), server.failed]);
  if (!(cause instanceof Error)) logger.info({ signal: cause }, "stopping");
  const closed = server.close();
  if (!(cause instanceof Error)) return closed;
  await closed.catch((err) => logger.warn({ err }, "could not close after a failure"));
  throw cause;
}

export const command = serveCommand("serve")
  .description("Run a server. Agents bring it machines.")
  .addHelpText(
    "after",
    examples([
      ["muster serve", "For this machine alone"],
      ["muster serve --listen 0.0.0.0:50051 --advertise head.lab:50051", "For a lab, over TLS"],
      ["muster serve --kafka kafka-1:9092,kafka-2:9092 --topic muster", "With the log in Kafka"],
    ]),
  )
  .action(async (flags) => {
    const logger = createLogger({ level: flags.logLevel });
    // Only once, since a disk that damages them again needs a person.
    await serveUntilStopped(flags, logger).catch((error: unknown) => {
      if (!(error instanceof ReadModelsDamaged)) throw error;
      logger.error({ cause: error.message }, "starting again");
      return serveUntilStopped(flags, logger);
    });
  });
