import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, lchownSync, lstatSync, renameSync, unlinkSync } from "node:fs";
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
/** Making a socket's file and deleting it take a fifth of the agent's time for a short pod, so the next may have it. */
const SPARE_MS = 250;
const FOLDER = Buffer.byteLength(tmpdir()) > LONGEST_FOLDER_BYTES ? "/tmp" : tmpdir();

const newPath = (): string => join(FOLDER, `muster-${randomUUID().replaceAll("-", "")}`);

/** What the socket's account could change about its file. */
function traitsOf(path: string): string {
  const { ino, mode, nlink } = lstatSync(path);
  return `${ino} ${mode} ${nlink}`;
}

class Listener {
  /** With none, callers are hung up on. */
  #pod: PodRef | undefined;
  #traits = "";
  readonly #sockets = new Set<Socket>();
  readonly #server: Server;

  /** `user` stands for a job's owner and account together. */
  constructor(
    readonly user: string,
    public path: string,
    transport: Transport,
  ) {
    this.#server = createServer((socket) => {
      if (!this.#pod) return void socket.destroy();
      this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
      serveJob(socket, transport, this.#pod);
    });
    this.#server.maxConnections = MAX_CONNECTIONS_PER_POD;
  }

  async listen(uid: number): Promise<void> {
    // It gets its name only once it is closed to others. Nor does Node then delete it.
    const draft = newPath();
    const listening = once(this.#server.listen({ path: draft, exclusive: true }), "listening");
    if (this.#server.listening) {
      chmodSync(draft, 0o600);
      const traits = traitsOf(draft);
      lchownSync(draft, uid, -1);
      renameSync(draft, this.path);
      this.#traits = traits;
    }
    await listening;
    this.#server.on("error", () => {});
  }

  /** Ends the connections that were made for the pod before. */
  serve(pod: PodRef | undefined): void {
    for (const socket of this.#sockets) socket.destroy();
    this.#pod = pod;
  }

  /** Takes a name that no pod has been told, and says whether the file is still as it was made. */
  renew(): boolean {
    try {
      const path = newPath();
      renameSync(this.path, path);
      this.path = path;
      return traitsOf(path) === this.#traits;
    } catch {
      return false;
    }
  }

  close(keepsFile = false): void {
    this.#server.close();
    try {
      if (!keepsFile) unlinkSync(this.path);
    } catch {
      // The job has deleted it, or put a folder there.
    }
  }
}

/** Gives each pod a socket of its account's own, on which `muster` needs no token. */
export class JobSockets implements PodHook {
  readonly #listeners = new Map<string, Listener>();
  readonly #spares = new Map<Listener, NodeJS.Timeout>();
  #isLeaving = false;

  constructor(
    private readonly transport: Transport,
    private readonly logger: Logger,
  ) {}

  async attach({ ref, owner }: Assignment, uid: number, earlier?: Environment): Promise<Environment> {
    const path = earlier ? earlier[SOCKET_VARIABLE] : newPath();
    if (!ref || !path) return {};
    const user = `${uid} ${owner}`;
    const spare = earlier ? undefined : this.#takeSpare(user);
    const listener = spare ?? new Listener(user, path, this.transport);
    this.#listeners.set(podKey(ref), listener);
    listener.serve(ref);
    try {
      if (!spare) await listener.listen(uid);
    } catch (err) {
      this.logger.warn({ err, job: ref.jobId }, "muster will not work inside a job");
      return {};
    }
    return { [SOCKET_VARIABLE]: listener.path };
  }

  detach(ref: PodRef): void {
    const listener = this.#listeners.get(podKey(ref));
    if (!listener) return;
    this.#listeners.delete(podKey(ref));
    listener.serve(undefined);
    if (this.#isLeaving || !listener.renew()) listener.close(this.#isLeaving);
    else
      this.#spares.set(
        listener,
        setTimeout(() => this.#unlist(listener).close(), SPARE_MS),
      );
  }

  /** The agent is stopping and its pods go on. A socket that is there but dead tells their calls to wait. */
  leave(): void {
    this.#isLeaving = true;
    for (const spare of this.#spares.keys()) this.#unlist(spare).close();
  }

  #takeSpare(user: string): Listener | undefined {
    for (const spare of this.#spares.keys()) if (spare.user === user) return this.#unlist(spare);
    return undefined;
  }

  #unlist(spare: Listener): Listener {
    clearTimeout(this.#spares.get(spare));
    this.#spares.delete(spare);
    return spare;
  }
}
