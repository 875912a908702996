import { setMaxListeners } from "node:events";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { equals } from "@bufbuild/protobuf";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { Assignment, PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import { type NodeSpec, NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import type { Logger } from "../../support/logger.js";
import {
  cannotStart,
  type Executor,
  type ExecutorEvents,
  messageOf,
  NO_OUTPUT,
  type OutputPage,
  podKey,
  type Reading,
  type Stop,
} from "../executor.js";
import { Archive, DEFAULT_RETENTION } from "../process/archive.js";
import { Output } from "../process/output.js";
import { segmentBytesFor } from "../process/segments.js";
import type { Right } from "./allowances.js";
import { type Access, Api, collectionPath } from "./api.js";
import type { IngressSettings } from "./exposure.js";
import { AGENT_LABEL, checkAssignment } from "./manifest.js";
import { Inventory } from "./nodes.js";
import { type RunRecord, readRun, writeRun } from "./record.js";
import { keyOf, type Mirror, Reflector } from "./reflector.js";
import { PodRun, type RunSettings } from "./run.js";
import { KubernetesSessions } from "./sessions.js";

const DEFAULT_START_TIMEOUT_MS = 15 * 60_000;
/** Every change of a node's offer is an event in the log, so those that come together are sent together. */
const OFFER_AFTER_MS = 1_000;
const NODE_LEFT: Stop = { cause: Cause.EVICTED, message: "its node is no longer offered", immediately: true };

export interface KubernetesOptions extends Access, IngressSettings {
  readonly dir: string;
  readonly logger: Logger;
  /** A Kubernetes label selector, for the nodes to offer. */
  readonly nodeSelector?: string;
  /** Added to every node's. */
  readonly labels?: Readonly<Record<string, string>>;
  /** What users' pods may use, as admins' may. */
  readonly allow?: readonly Right[];
  readonly startTimeoutMs?: number;
  readonly outputLimitBytes?: number;
  readonly keepOutputMs?: number;
}

export async function openKubernetesExecutor(
  options: KubernetesOptions,
  events: ExecutorEvents,
  agentId: string,
): Promise<Executor> {
  const executor = new KubernetesExecutor(options, events, agentId);
  try {
    await executor.open();
    return executor;
  } catch (error) {
    await executor.close();
    throw error;
  }
}

class KubernetesExecutor implements Executor {
  readonly sessions: KubernetesSessions;
  readonly #closing = new AbortController();
  /** The pods that have not exited, by `podKey` and by their name in Kubernetes. */
  readonly #runs = new Map<string, PodRun>();
  readonly #named = new Map<string, PodRun>();
  readonly #following = new Set<Promise<void>>();
  readonly #settings: RunSettings;
  readonly #inventory: Inventory;
  readonly #archive: Archive;
  readonly #runsDir: string;
  #offered: NodeSpec[] = [];
  #offerTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly options: KubernetesOptions,
    private readonly events: ExecutorEvents,
    agentId: string,
  ) {
    const {
      dir,
      logger,
      startTimeoutMs = DEFAULT_START_TIMEOUT_MS,
      keepOutputMs = DEFAULT_RETENTION.ageMs,
    } = options;
    setMaxListeners(0, this.#closing.signal);
    const api = new Api(options, this.#closing.signal);
    const hostOf = (node: string): string => this.#offered.find(({ name }) => name === node)?.host ?? node;
    this.#settings = { ...options, api, agentId, startTimeoutMs, hostOf };
    this.sessions = new KubernetesSessions(api, (key) => this.#runs.get(key)?.record.assignment);
    this.#inventory = new Inventory(options.labels);
    this.#runsDir = join(dir, "kubernetes-pods");
    mkdirSync(this.#runsDir, { recursive: true, mode: 0o700 });
    this.#archive = new Archive(
      join(dir, "finished"),
      { ...DEFAULT_RETENTION, ageMs: keepOutputMs },
      logger,
      (podDir) => readRun(podDir)?.assignment.owner ?? "",
    );
  }

  async open(): Promise<void> {
    const { api, logger } = this.#settings;
    const adopted: [PodRef, PodRun][] = [];
    for (const key of readdirSync(this.#runsDir)) {
      const record = readRun(join(this.#runsDir, key));
      if (record?.assignment.ref)
        adopted.push([record.assignment.ref, this.#admit(record.assignment.ref, record)]);
      else rmSync(join(this.#runsDir, key), { recursive: true, force: true });
    }
    const nodes = { path: "/api/v1/nodes", labelSelector: this.options.nodeSelector };
    try {
      await new Reflector(api, nodes, this.#nodeMirror(), logger).start();
      await new Reflector(api, { path: "/api/v1/pods" }, this.#podMirror(), logger).start();
    } catch (error) {
      throw new Error(`cannot use the Kubernetes cluster at ${api.server}: ${messageOf(error)}`);
    }
    this.#offer();
    if (this.#offered.length === 0) logger.warn("the Kubernetes cluster has no node to offer");
    for (const [ref, run] of adopted) {
      this.events.adopted(ref);
      this.#follow(ref, run);
    }
  }

  nodes(): NodeSpec[] {
    return this.#offered;
  }

  start(assignment: Assignment): void {
    const { ref } = assignment;
    if (!ref) return;
    try {
      checkAssignment(assignment, this.options.allow);
      const record = {
        assignment,
        assignedMs: Date.now(),
        segmentBytes: segmentBytesFor(this.options.outputLimitBytes),
      };
      mkdirSync(this.#dirOf(ref), { recursive: true });
      writeRun(this.#dirOf(ref), record);
      this.#follow(ref, this.#admit(ref, record));
    } catch (error) {
      this.events.exited(ref, cannotStart(error));
    }
  }

  stop(ref: PodRef, stop: Stop): void {
    this.#runs.get(podKey(ref))?.stop(stop);
  }

  forget(ref: PodRef): void {
    this.#archive.take(podKey(ref), this.#dirOf(ref));
  }

  async readOutput(
    ref: PodRef,
    cursor: bigint,
    patience: AbortSignal,
    reading?: Reading,
  ): Promise<OutputPage> {
    const tailLines = cursor === 0n ? reading?.tailLines : undefined;
    const page = await this.#runs.get(podKey(ref))?.readOutput(cursor, patience, tailLines);
    if (page) return page;
    for (const dir of [this.#dirOf(ref), this.#archive.pathOf(podKey(ref))]) {
      const record = readRun(dir);
      const output = record && Output.reopen(dir, record.segmentBytes);
      if (output) return output.read(tailLines === undefined ? cursor : output.cursorOfLast(tailLines), true);
    }
    throw new Error(NO_OUTPUT);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#offerTimer);
    for (const run of this.#runs.values()) run.wake();
    await Promise.all([...this.#following, this.#archive.close()]);
  }

  #dirOf(ref: PodRef): string {
    return join(this.#runsDir, podKey(ref));
  }

  #admit(ref: PodRef, record: RunRecord): PodRun {
    const run = new PodRun(this.#dirOf(ref), record, this.#settings);
    this.#runs.set(podKey(ref), run);
    this.#named.set(keyOf({ metadata: run.place }), run);
    return run;
  }

  #follow(ref: PodRef, run: PodRun): void {
    const following = run
      .follow((start) => this.events.started(ref, start))
      .then((exit) => {
        this.#following.delete(following);
        if (!exit) return;
        this.#runs.delete(podKey(ref));
        this.#named.delete(keyOf({ metadata: run.place }));
        this.#offerSoon();
        this.events.exited(ref, exit);
      });
    this.#following.add(following);
  }

  #nodeMirror(): Mirror<V1Node> {
    return {
      changed: (node) => this.#update(() => this.#inventory.setNode(node)),
      deleted: (key) => this.#update(() => this.#inventory.removeNode(key)),
    };
  }

  #podMirror(): Mirror<V1Pod> {
    return {
      changed: (pod) => {
        const run = this.#named.get(keyOf(pod));
        if (run) run.observe(pod);
        else this.#removeIfStray(pod);
        this.#update(() => this.#inventory.setPod(pod));
      },
      deleted: (key, last) => {
        this.#named.get(key)?.observe(last, true);
        this.#update(() => this.#inventory.removePod(key));
      },
      listed: () => {
        for (const run of this.#runs.values()) run.doubt();
      },
    };
  }

  /** A pod of this agent's that no run accounts for: its creation landed after its run had been given up. */
  #removeIfStray({ metadata }: V1Pod): void {
    const { api, agentId, logger } = this.#settings;
    if (metadata?.labels?.[AGENT_LABEL] !== agentId || metadata.deletionTimestamp) return;
    api
      .remove(`${collectionPath("pods", metadata.namespace ?? "")}/${metadata.name}`)
      .catch((error: unknown) =>
        logger.warn({ pod: metadata.name, problem: messageOf(error) }, "a stray pod was not deleted"),
      );
  }

  /** One object that cannot be understood must not stop the watch. */
  #update(change: () => void): void {
    try {
      change();
    } catch (error) {
      this.#settings.logger.warn({ problem: messageOf(error) }, "a node or pod is not counted");
    }
    this.#offerSoon();
  }

  #offerSoon(): void {
    if (!this.#closing.signal.aborted) this.#offerTimer ??= setTimeout(() => this.#offer(), OFFER_AFTER_MS);
  }

  #offer(): void {
    clearTimeout(this.#offerTimer);
    this.#offerTimer = undefined;
    const before = this.#offered;
    this.#offered = this.#inventory.offer(this.#named);
    const names = new Set(this.#offered.map(({ name }) => name));
    for (const run of this.#runs.values()) {
      if (!names.has(run.record.assignment.node)) run.stop(NODE_LEFT);
    }
    // Once a node is withdrawn its jobs run elsewhere, so it stays until their pods are gone.
    const busy = new Set([...this.#runs.values()].map(({ record }) => record.assignment.node));
    for (const node of before) {
      if (!names.has(node.name) && busy.has(node.name)) this.#offered.push({ ...node, unschedulable: true });
    }
    const isSame = (node: NodeSpec, index: number): boolean => {
      const earlier = before[index];
      return earlier !== undefined && equals(NodeSpecSchema, earlier, node);
    };
    if (before.length !== this.#offered.length || !this.#offered.every(isSame)) this.events.nodesChanged();
  }
}
