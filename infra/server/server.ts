import { existsSync } from "node:fs";
import { ANONYMOUS, SYSTEM } from "../../domain/access/caller.js";
import { setAsideAllBut } from "../../domain/jobs/set-aside.js";
import { urlOf } from "../client/address.js";
import { consoleDoor } from "../console/door.js";
import { type TfDataListeners, TfDataPorts } from "../doors/tf-data/ports.js";
import type { TfDataSettings } from "../effects/tf-data/settings.js";
import { pacedQueries } from "../engine/core.js";
import type { Election } from "../log/election.js";
import { DEFAULT_TOPIC, type KafkaOptions } from "../log/kafka/options.js";
import { lockDirectory } from "../log/lock.js";
import { openLog } from "../log/open.js";
import type { Door } from "../rpc/door.js";
import { Upstream } from "../rpc/forward/upstream.js";
import { everyoneIs } from "../rpc/guards/identity.js";
import type { Limits } from "../rpc/guards/limits.js";
import { type HostPort, isEveryInterface, isLoopback } from "../rpc/port/address.js";
import { openPort } from "../rpc/port/port.js";
import type { Logger } from "../support/logger.js";
import { adminTokenPath } from "../support/paths.js";
import { loadAdminToken } from "./admin-token.js";
import { Tokens } from "./authenticator.js";
import { Closers } from "./closers.js";
import { withDiskAdvice } from "./disk.js";
import { createDoors, type DoorOptions } from "./doors.js";
import { Metrics } from "./metrics/metrics.js";
import { deliverNotices } from "./notifier.js";
import { openCell } from "./open-cell.js";
import { keepRenewed, loadCertificate, makeCertificate, type TlsFiles, trustInPeers } from "./tls.js";

export interface ServerOptions extends Omit<DoorOptions, "authority"> {
  readonly dir: string;
  readonly logger: Logger;
  readonly listen: HostPort;
  /** Where other machines reach this server, with or without a scheme. */
  readonly advertise?: string;
  readonly kafka?: KafkaOptions;
  readonly snapshotEvery?: number;
  /** Without it, every caller is an admin. */
  readonly auth: boolean;
  /** Without it, a server makes its own certificate, which callers on loopback need not use. False means plain text. */
  readonly tls?: TlsFiles | false;
  /** The authorities that sign the certificates of the other servers of this log. */
  readonly tlsCaPath?: string;
  readonly allowedHosts?: readonly string[];
  readonly allowedOrigins?: readonly string[];
  readonly limits?: Partial<Limits>;
  readonly leaseTimeoutMs: number;
  readonly keepPayloadsMs?: number;
  /** A shell command, which reads each notice as JSON. */
  readonly notifyCommand?: string;
  readonly tfData?: TfDataSettings & TfDataListeners;
}

export interface Server {
  /** The URL at which this machine reaches it. */
  readonly address: string;
  readonly dir: string;
  /** Undefined if it asks for no token. */
  readonly adminToken: string | undefined;
  /** If it serves TLS. */
  readonly pin: string | undefined;
  /** All that its main port serves. */
  readonly doors: readonly Door[];
  /** Resolves if the server cannot go on. It must still be closed. */
  readonly failed: Promise<Error>;
  /** No other job that is stored now starts, until a server starts again. Returns how many those are. */
  setAsideAllBut(jobIds: readonly string[]): Promise<number>;
  close(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const closers = new Closers();
  try {
    return await start(options, closers);
  } catch (error) {
    await closers
      .close()
      .catch((err) => options.logger.warn({ err }, "could not close after a failed start"));
    throw withDiskAdvice(error, options.dir);
  }
}

async function start(options: ServerOptions, closers: Closers): Promise<Server> {
  const { dir, logger, kafka, leaseTimeoutMs } = options;
  const { listen, allowedOrigins, limits } = options;
  if (!options.auth && !isLoopback(listen.host)) {
    throw new Error(
      `--no-auth lets anyone run code here, so it needs a loopback address, not ${listen.host}`,
    );
  }
  const given = options.tls ? loadCertificate(options.tls, logger) : undefined;
  const needsOwn = options.tls === undefined && !isLoopback(listen.host);
  // Anyone may take a loopback port while its server is down, so other users need a pin there too.
  const makesOwn = needsOwn || (options.tls === undefined && !options.advertise);
  const advertise = options.advertise && urlOf(options.advertise, given || needsOwn ? "https" : "http");
  if (needsOwn && advertise?.startsWith("http:"))
    throw new Error("to advertise an http:// address, add --no-tls");
  const lock = lockDirectory(dir);
  closers.add(() => lock.release());
  const makesToken = options.auth && !existsSync(adminTokenPath(dir));
  const adminToken = options.auth ? loadAdminToken(dir) : undefined;
  const tokens = adminToken ? new Tokens(adminToken) : undefined;
  const authenticate = tokens?.authenticate ?? everyoneIs(ANONYMOUS);
  const advertised = advertise ? [new URL(advertise).hostname.replace(/^\[|\]$/g, "")] : [];
  const hosts = [...advertised, ...(options.allowedHosts ?? [])];
  const named = isEveryInterface(listen.host) ? hosts : [...hosts, listen.host];
  const tls = makesOwn && adminToken ? await makeCertificate(dir, adminToken, named) : given;
  const trust = trustInPeers(tls?.cert, options.tlsCaPath);
  const metrics = new Metrics();

  // The port is bound first: its address goes into the log, and health checks pass during a long replay.
  const port = await openPort({
    ...{ listen, logger, allowedOrigins, limits, authenticate },
    observer: metrics,
    doorsAtStart: [consoleDoor()],
    allowedHosts: [...hosts, ...(tls?.names ?? [])],
    tls: tls && { cert: tls.cert, key: tls.key },
    plainOnLoopback: makesOwn,
  });
  closers.add(() => port.close());
  if (tls?.renew) closers.add(keepRenewed(tls.renew, port.renew, logger));
  const tfDataPorts = new TfDataPorts();
  closers.add(() => tfDataPorts.close());
  await tfDataPorts.open(options.tfData ?? {}, logger);
  const log = await openLog({ dir, kafka });
  closers.add(() => log.close());
  metrics.watchLog(log);
  const cell = await openCell({
    log,
    dir,
    kafka,
    election: kafka && (await electionOn(kafka, logger)),
    onProgress: port.starting,
    snapshotEvery: options.snapshotEvery,
    keepPayloadsMs: options.keepPayloadsMs,
    tfData: options.tfData,
    logger,
    leaseTimeoutMs,
    address: advertise ?? port.publicAddress,
    listenHost: options.listen.host,
  });
  closers.add(() => cell.close());
  closers.add(deliverNotices(cell, options.notifyCommand));
  tokens?.readFrom(cell);
  const writer = cell.engine.writerAddress;
  if (makesToken && kafka && writer) {
    logger.warn(
      { writer, tokenFile: adminTokenPath(dir) },
      "made a new admin token, which other replicas will refuse: copy theirs over it, and their authority.key if they have one, and restart",
    );
  }

  const upstream = new Upstream(cell.engine, trust);
  closers.add(() => upstream.close());
  const doorOptions = {
    ...options,
    authority: tls?.authority,
    rainbowPublicSatisfy: options.rainbowPublicSatisfy || !options.auth,
  };
  const doors = [...createDoors({ ...cell, query: pacedQueries(cell) }, doorOptions), metrics.door(cell)];
  port.serve(doors, () => !cell.engine.trouble, upstream);
  tfDataPorts.serve(cell, {
    addresses: [port.address],
    token: adminToken,
    trust: () => ({ pin: tls?.pin }),
  });
  // Calls in progress finish before the cell closes under them.
  closers.add(() => tfDataPorts.close());
  closers.add(() => port.close());
  return {
    address: port.address,
    dir,
    adminToken,
    pin: tls?.pin,
    doors: port.doors,
    failed: cell.failed,
    setAsideAllBut: (jobIds) =>
      cell.engine.execute(SYSTEM, ({ jobs }) => {
        const events = setAsideAllBut(jobs, jobIds);
        return { events, result: events.length };
      }),
    close: () => closers.close(),
  };
}

async function electionOn(kafka: KafkaOptions, logger: Logger): Promise<Election> {
  const { KafkaGroup } = await import("../log/kafka/group.js");
  return new KafkaGroup({ ...kafka, topic: kafka.topic ?? DEFAULT_TOPIC }, logger);
}
