import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, type Transport } from "@connectrpc/connect";
import { AgentService } from "../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import { lockDirectory } from "../log/lock.js";
import type { Logger } from "../support/logger.js";
import { untilDue } from "./departure.js";
import type { Executor, OpenExecutor } from "./executor.js";
import { readIfThere } from "./files.js";
import { JobSockets } from "./job-socket.js";
import { Ledger } from "./ledger.js";
import { openProcessExecutor } from "./process/open.js";
import type { ProcessOptions } from "./process/options.js";
import { relayHook } from "./relay-hook.js";
import { Session } from "./session.js";

export const DEFAULT_CLUSTER = "local";
/** How long a leaving agent waits for a server that does not answer. */
const FAREWELL_MS = 3_000;

export interface AgentOptions extends ProcessOptions {
  readonly connection: { readonly transport: Transport };
  readonly cluster?: string;
  /** In place of the process executor. */
  readonly executor?: OpenExecutor;
  /** The nodes take no job whose deadline falls after it. */
  readonly lifetimeMs?: number;
  readonly idleExitMs?: number;
}

export interface Agent {
  /** Resolves when the server first welcomes the agent. */
  readonly ready: Promise<void>;
  /** Resolves if the server refuses the agent for good. */
  readonly failed: Promise<Error>;
  /** Resolves with the reason when the agent's lifetime is over, or it has been idle for long enough. */
  readonly due: Promise<string>;
  /** Jobs go on, for the next agent to adopt, unless `stopJobs` evicts them and removes the nodes. */
  close(options?: { readonly stopJobs?: boolean; readonly reason?: string }): Promise<void>;
}

/** Adopts the pods in `dir`, then dials the server for as long as it takes. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const dir = resolve(options.dir);
  const lock = lockDirectory(dir);
  try {
    const agentId = agentIdIn(dir);
    const ledger = new Ledger(options.logger);
    const sockets = new JobSockets(options.connection.transport, options.logger);
    const hooks = [relayHook(options.connection, options.logger), sockets, ...(options.hooks ?? [])];
    const executor = await (options.executor?.(ledger, agentId) ??
      openProcessExecutor({ ...options, dir, hooks, transport: options.connection.transport }, ledger));
    return connect(options, { agentId, ledger, executor, sockets, unlock: () => lock.release() });
  } catch (error) {
    lock.release();
    throw error;
  }
}

interface Parts {
  readonly agentId: string;
  readonly ledger: Ledger;
  readonly executor: Executor;
  readonly sockets: JobSockets;
  unlock(): void;
}

function connect(options: AgentOptions, parts: Parts): Agent {
  const { connection, cluster = DEFAULT_CLUSTER, logger, lifetimeMs, idleExitMs } = options;
  const leaveMs = lifetimeMs === undefined ? undefined : Date.now() + lifetimeMs;
  const over = new AbortController();
  const { agentId, ledger, executor } = parts;
  let onWelcome = (): void => {};
  const ready = new Promise<void>((welcomed) => {
    onWelcome = welcomed;
  });
  const client = createClient(AgentService, connection.transport);
  const identity = { cluster, agentId, incarnation: randomUUID() };
  const session = new Session({ client, identity, executor, ledger, logger, leaveMs, onWelcome });
  const running = session.run();
  const failed = new Promise<Error>((refused) => void running.catch(refused));
  const ended = running.catch(() => {});

  async function close(stopJobs: boolean, reason: string): Promise<void> {
    over.abort();
    if (stopJobs) {
      session.withdraw();
      await evict(parts, reason, logger);
      session.sayGoodbye();
      await Promise.race([ended, sleep(FAREWELL_MS, undefined, { ref: false })]);
    }
    session.close();
    await ended;
    parts.sockets.leave();
    await executor.close();
    parts.unlock();
  }

  let closing: Promise<void> | undefined;
  return {
    ready,
    failed,
    due: untilDue({ lifetimeMs, idleExitMs }, ledger, over.signal),
    close({ stopJobs = false, reason = "its agent was stopped" } = {}) {
      closing ??= close(stopJobs, reason);
      return closing;
    },
  };
}

/** Stops every pod, and gives the server a moment to record the exits. */
async function evict({ ledger, executor }: Parts, message: string, logger: Logger): Promise<void> {
  const live = (): number => ledger.reports().filter(({ exit }) => !exit).length;
  if (live() > 0) logger.info({ pods: live() }, "stopping the jobs");
  ledger.evict(executor, { cause: Cause.EVICTED, message, immediately: false });
  while (live() > 0) await once(ledger, "report");
  const signal = AbortSignal.timeout(FAREWELL_MS);
  while (ledger.size > 0 && !signal.aborted) await once(ledger, "forgotten", { signal }).catch(() => {});
}

function agentIdIn(dir: string): string {
  const path = join(dir, "agent-id");
  const kept = readIfThere(path)?.trim();
  if (kept) return kept;
  const id = randomUUID();
  writeFileSync(path, `${id}\n`, { flush: true });
  return id;
}
