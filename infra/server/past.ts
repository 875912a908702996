import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { ADMIN, ANONYMOUS } from "../../domain/access/caller.js";
import { hashSecret } from "../../domain/access/secret.js";
import { decodeEntry, timeOf } from "../../domain/entry.js";
import { invalid, Refusal } from "../../domain/refusal.js";
import type { Moment } from "../../gen/muster/v1/moment_pb.js";
import { stampAt } from "../../projections/queries/moments.js";
import { NOW } from "../../projections/queries/now.js";
import type { Cell } from "../effects/cell.js";
import { Engine } from "../engine/engine.js";
import { repaired } from "../log/clock-repairs.js";
import type { Log } from "../log/log.js";
import { logUntil } from "../log/until.js";
import { type Authenticator, everyoneIs, readCredentials } from "../rpc/guards/identity.js";
import { type HostPort, isLoopback } from "../rpc/port/address.js";
import { openPort } from "../rpc/port/port.js";
import type { Logger } from "../support/logger.js";
import { adminTokenPath } from "../support/paths.js";
import { loadAdminToken } from "./admin-token.js";
import { Closers } from "./closers.js";
import { createDoors } from "./doors.js";
import { openRepaired } from "./open-cell.js";

/** No agent is ever heard, so none is timed. */
const LEASE_TIMEOUT_MS = 120_000;

export interface PastOptions {
  /** Stays open until the server is closed. */
  readonly log: Log;
  /** The log's own directory, in which nothing is changed. */
  readonly dir: string;
  readonly at: Moment;
  readonly listen: HostPort;
  readonly auth: boolean;
  readonly logger: Logger;
}

export interface PastServer {
  readonly address: string;
  readonly adminToken: string | undefined;
  /** Those of the last event that it has. */
  readonly position: number;
  readonly timeMs: number;
  close(): Promise<void>;
}

/** It follows its log, and never stands as the writer. */
class PastEngine extends Engine {
  override start(): Promise<void> {
    return this.read(() => undefined);
  }

  override execute(): Promise<never> {
    return Promise.reject(new Refusal("wrong-state", "this server shows a past state, and is read-only"));
  }
}

/** The tokens in the log are of no use: one that was valid then may have been revoked since. */
function adminOnly(adminToken: string): Authenticator {
  return (authorization) => {
    if (authorization && hashSecret(readCredentials(authorization).token) === hashSecret(adminToken))
      return { caller: ADMIN };
    throw new Refusal("unauthenticated", "a server of a past state takes only the admin token");
  };
}

async function openPastCell(
  { log, dir: ownDir, at: { at }, logger }: PastOptions,
  dir: string,
): Promise<Cell> {
  // A follower's clock is never behind its last event, which is the time of a position.
  const atMs = at.case === "time" ? timestampMs(at.value) : 0;
  let passed = false;
  const isLater = (position: number, bytes: Uint8Array): boolean => {
    const later =
      at.case === "position" ? position > at.value : timeOf(decodeEntry(position, bytes).event) > atMs;
    passed ||= later;
    return later;
  };
  const cell = await openRepaired({
    ...{ dir, logger, address: "", snapshotEvery: 0, leaseTimeoutMs: LEASE_TIMEOUT_MS },
    log: logUntil(repaired(log, ownDir), isLater),
    createEngine: (world, address) => new PastEngine({ ...world, now: () => atMs, steady: () => 0 }, address),
  });
  const end = cell.engine.position;
  if (at.case !== "position" || passed || at.value <= end) return cell;
  await cell.close();
  throw invalid("--at", `position ${at.value} is past the log's end, ${end}`);
}

/** Replays a log up to a moment into a temporary directory, and answers queries as a server did then. */
export async function startPastServer(options: PastOptions): Promise<PastServer> {
  const { dir, listen, logger } = options;
  if (!isLoopback(listen.host))
    throw new Error(`a past state is served on loopback only, not on ${listen.host}`);
  const closers = new Closers();
  const scratch = mkdtempSync(join(tmpdir(), "muster-past-"));
  closers.add(async () => rmSync(scratch, { recursive: true, force: true }));
  try {
    const adminToken = options.auth
      ? loadAdminToken(existsSync(adminTokenPath(dir)) ? dir : scratch)
      : undefined;
    const port = await openPort({
      listen,
      logger,
      authenticate: adminToken ? adminOnly(adminToken) : everyoneIs(ANONYMOUS),
    });
    closers.add(() => port.close());
    const cell = await openPastCell(options, scratch);
    closers.add(() => cell.close());
    const { position = 0, timeMs = 0 } = (await cell.query((views) => stampAt(views, NOW))) ?? {};
    port.serve(createDoors({ ...cell, isPast: true }));
    closers.add(() => port.close());
    return { address: port.address, adminToken, position, timeMs, close: () => closers.close() };
  } catch (error) {
    await closers.close().catch(() => {});
    throw error;
  }
}
