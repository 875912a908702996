// The directory and the script that came with a job, as files that its pod can use.

import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { chown, mkdtemp, open, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, type Transport } from "@connectrpc/connect";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import { PayloadService } from "../../../gen/muster/v1/payload_service_pb.js";
import { PayloadKind, type Pod } from "../../../gen/muster/v1/spec_pb.js";
import { isUnavailable } from "../../client/connection.js";
import { ignore } from "../../support/async.js";
import { messageOf } from "../executor.js";
import { reasonOf } from "../files.js";
import type { Account } from "./accounts.js";
import { NodeFault } from "./health.js";
import { become } from "./run-as.js";
import type { Scratch } from "./user-files.js";

export const SCRIPT_FILE = ".muster-script";
const RETRY_MS = 1_000;
/** Long enough for the next jobs of an array to find it. */
const IDLE_MS = 600_000;
const DISK_FAULTS = /ENOSPC|EDQUOT|EROFS|EIO/;

interface Bundle {
  readonly jobId: string;
  readonly path: string;
  readonly fetched: Promise<void>;
  users: number;
  timer?: NodeJS.Timeout;
}

/** Puts the pod's relative working directories in `dir`. */
export function placedIn(dir: string, pod: Pod): Pod {
  const place = (containers: Pod["containers"]): Pod["containers"] =>
    containers.map((each) => ({ ...each, workingDir: resolve(dir, each.workingDir) }));
  return { ...pod, containers: place(pod.containers), initContainers: place(pod.initContainers) };
}

/** Fetches each bundle once, however many of the node's pods need it. */
export class JobFiles {
  readonly #bundles = new Map<string, Bundle>();
  readonly #cache: string;
  readonly #copies: string;

  constructor(
    dir: string,
    private readonly transport: Transport,
  ) {
    [this.#cache, this.#copies] = [join(dir, "bundles"), join(dir, "copies")];
    rmSync(this.#cache, { recursive: true, force: true });
  }

  /** Undefined for a job that came with no files. */
  async provide({ ref, spec, script }: Assignment, owner: Account): Promise<Scratch | undefined> {
    const id = spec?.payloads.find(({ kind }) => kind === PayloadKind.DIRECTORY)?.id;
    if (!id && script.length === 0) return undefined;
    const isOwn = become(owner).length === 0;
    // Another account may not enter the agent's directory.
    const parent = isOwn ? this.#copies : tmpdir();
    let path: string | undefined;
    try {
      for (const dir of [this.#cache, this.#copies]) mkdirSync(dir, { recursive: true, mode: 0o700 });
      // It is the agent's alone until it is full, so nobody can put a link in the agent's way.
      path = await mkdtemp(join(parent, "muster-job-"));
      if (id) await this.#unpack(id, ref?.jobId ?? "", path, isOwn ? undefined : owner);
      if (script.length > 0) {
        await rm(join(path, SCRIPT_FILE), { recursive: true, force: true });
        await writeFile(join(path, SCRIPT_FILE), script, { mode: 0o700, flag: "wx" });
        if (!isOwn) await chown(join(path, SCRIPT_FILE), owner.uid, owner.gid);
      }
      if (!isOwn) await chown(path, owner.uid, owner.gid);
      return { path, owner, isKept: Boolean(id) };
    } catch (error) {
      if (path) await rm(path, { recursive: true, force: true }).catch(ignore);
      if (path && !DISK_FAULTS.test(messageOf(error)))
        throw new Error(`its files could not be put on the node: ${messageOf(error)}`);
      throw new NodeFault(`its files could not be written in ${parent}: ${reasonOf(error)}`, parent);
    }
  }

  async #unpack(id: string, jobId: string, dir: string, owner: Account | undefined): Promise<void> {
    const bundle = this.#bundles.get(id) ?? this.#fetch(id, jobId);
    bundle.users++;
    clearTimeout(bundle.timer);
    try {
      const failure = await bundle.fetched.then(ignore, (error: unknown) => ({ error }));
      if (failure) {
        this.#drop(id, bundle);
        // The job that it was asked for may have been cancelled meanwhile.
        if (bundle.jobId !== jobId) return await this.#unpack(id, jobId, dir, owner);
        throw failure.error;
      }
      const { unpackBundle } = await import("../../formats/bundle.js");
      await unpackBundle(bundle.path, dir, owner && { uid: owner.uid, gid: owner.gid });
    } finally {
      if (--bundle.users === 0) bundle.timer = setTimeout(() => this.#drop(id, bundle), IDLE_MS).unref();
    }
  }

  #drop(id: string, bundle: Bundle): void {
    if (this.#bundles.get(id) === bundle) this.#bundles.delete(id);
    rm(bundle.path, { force: true }).catch(ignore);
  }

  #fetch(id: string, jobId: string): Bundle {
    const path = join(this.#cache, randomUUID());
    const bundle = { jobId, path, fetched: this.#download(id, jobId, path), users: 0 };
    this.#bundles.set(id, bundle);
    return bundle;
  }

  /** Waits out an outage. The server refuses once the job has no run. */
  async #download(id: string, jobId: string, path: string): Promise<void> {
    const client = createClient(PayloadService, this.transport);
    for (; ; await sleep(RETRY_MS, undefined, { ref: false })) {
      const [file, digest] = [await open(path, "w", 0o600), createHash("sha256")];
      try {
        for await (const { data } of client.readPayload({ jobId, kind: PayloadKind.DIRECTORY })) {
          digest.update(data);
          await file.appendFile(data);
        }
        if (digest.digest("hex") === id) return;
        throw new Error("its directory is damaged in the payload store");
      } catch (error) {
        if (!isUnavailable(error)) throw error;
      } finally {
        await file.close();
      }
    }
  }
}
