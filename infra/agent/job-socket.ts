import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, lchownSync, renameSync, unlinkSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Transport } from "@connectrpc/connect";
import type { Assignment, PodRef } from "../../gen/muster/v1/agent_service_pb.js";
import { SOCKET_VARIABLE } from "../client/address.js";
import type { Logger } from "../support/logger.js";
import { type Environment, type PodHook, podKey } from "./executor.js";
import { serveJob } from "./job-calls.js";

/** A socket's whole path may have only about 100 bytes. */
const LONGEST_FOLDER_BYTES = 60;
const MAX_CONNECTIONS_PER_POD = 1_024;

interface Listener {
  readonly path: string;
  readonly server: Server;
  readonly sockets: Set<Socket>;
}

const FOLDER = Buffer.byteLength(tmpdir()) > LONGEST_FOLDER_BYTES ? "/tmp" : tmpdir();

const newPath = (): string => join(FOLDER, `muster-${randomUUID().replaceAll("-", "")}`);

/** Gives each pod a socket of its account's own, on which `muster` needs no token. */
export class JobSockets implements PodHook {
  readonly #listeners = new Map<string, Listener>();
  /** The agent is stopping and its pods go on. A socket that is there but dead tells their calls to wait. */
  isLeaving = false;

  constructor(
    private readonly transport: Transport,
    private readonly logger: Logger,
  ) {}

  async attach({ ref }: Assignment, uid: number, earlier?: Environment): Promise<Environment> {
    const path = earlier ? earlier[SOCKET_VARIABLE] : newPath();
    if (!ref || !path) return {};
    const sockets = new Set<Socket>();
    const server = createServer((socket) => {
      sockets.add(socket.once("close", () => sockets.delete(socket)));
      serveJob(socket, this.transport, ref);
    });
    server.maxConnections = MAX_CONNECTIONS_PER_POD;
    this.#listeners.set(podKey(ref), { path, server, sockets });
    try {
      // It gets its name only once it is closed to others. Nor does Node then delete it.
      const draft = newPath();
      const listening = once(server.listen({ path: draft, exclusive: true }), "listening");
      if (server.listening) {
        chmodSync(draft, 0o600);
        lchownSync(draft, uid, -1);
        renameSync(draft, path);
      }
      await listening;
      server.on("error", () => {});
    } catch (err) {
      this.logger.warn({ err, job: ref.jobId }, "muster will not work inside a job");
      return {};
    }
    return { [SOCKET_VARIABLE]: path };
  }

  detach(ref: PodRef): void {
    const listener = this.#listeners.get(podKey(ref));
    if (!listener) return;
    this.#listeners.delete(podKey(ref));
    listener.server.close();
    for (const socket of listener.sockets) socket.destroy();
    try {
      if (!this.isLeaving) unlinkSync(listener.path);
    } catch {
      // The job has deleted it, or put a folder there.
    }
  }
}
