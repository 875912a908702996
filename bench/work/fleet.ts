import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { GPU } from "../../domain/capacity/resources.js";
import { decode } from "../../domain/wire/decode.js";
import {
  AgentMessageSchema,
  AgentService,
  ServerMessageSchema,
} from "../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Muster } from "../../test/support/muster.js";
import { encode, envelope, Grpc, pathOf } from "../harness/grpc.js";

const NODES_PER_AGENT = 50;
const HEARTBEAT_MS = 2000;
const POLL_MS = 10;
const STALLED_MS = 120_000;

export interface FleetOptions {
  readonly nodes: number;
  readonly cpus: number;
  readonly gpus?: number;
  /** Whether a pod succeeds as soon as it is assigned. Otherwise it is never reported. */
  readonly finishes: boolean;
  /** How many values the label `rack` has. */
  readonly racks?: number;
  /** Whether a pod that does not finish is reported as started, and ends when it is told to. */
  readonly obeys?: boolean;
  readonly cluster?: string;
  /** Each node is a slice of this type. */
  readonly accelerator?: string;
}

/** Simulated nodes, whose agents speak the real protocol and run nothing. */
export class Fleet {
  welcomed = 0;
  assigned = 0;
  /** Exits that the server has said are in its log. */
  finished = 0;
  readonly agents: number;
  readonly #grpc: Grpc;
  readonly #timers: NodeJS.Timeout[] = [];
  #failure: unknown;
  /** Each ends a pod that is running. */
  readonly #running: (() => void)[] = [];
  #onAssigned = (): void => {};

  constructor(
    muster: Muster,
    private readonly options: FleetOptions,
  ) {
    this.#grpc = new Grpc(muster.url, muster.token);
    this.agents = Math.ceil(options.nodes / NODES_PER_AGENT);
    for (let agent = 0; agent < this.agents; agent++) this.#join(agent);
  }

  /** Fails if a session breaks, or if the count stands still for long. */
  async until(count: "welcomed" | "assigned" | "finished", target: number): Promise<void> {
    for (let last = -1, movedMs = 0; this[count] < target; await sleep(POLL_MS)) {
      if (this.#failure) throw this.#failure;
      if (this[count] !== last) [last, movedMs] = [this[count], Date.now()];
      if (Date.now() - movedMs > STALLED_MS) throw new Error(`only ${last} of ${target} were ${count}`);
    }
  }

  /** Ends one pod, and waits until another has been assigned. */
  replaceOne(): Promise<void> {
    return new Promise((resolve) => {
      this.#onAssigned = resolve;
      this.#running.splice((this.assigned * 7919) % this.#running.length, 1)[0]?.();
    });
  }

  close(): void {
    this.#timers.forEach(clearInterval);
    this.#grpc.close();
  }

  #join(agent: number): void {
    const { obeys, accelerator, cluster = "local" } = this.options;
    const { raw, ended } = this.#grpc.stream(pathOf(AgentService.method.session), (bytes) => {
      const { kind } = decode(ServerMessageSchema, bytes);
      if (kind.case === "welcome") this.welcomed++;
      if (kind.case === "forget") this.finished++;
      if (kind.case === "stop" && obeys)
        send({ case: "report", value: { ref: kind.value.ref, exit: { cause: Cause.CANCELLED } } });
      if (kind.case !== "assign") return;
      this.assigned++;
      const report = { ref: kind.value.ref, start: {}, exit: { exitCode: 0 } };
      const finish = (): void => send({ case: "report", value: report });
      if (this.options.finishes) finish();
      else if (obeys) send({ case: "report", value: { ref: report.ref, start: {} } });
      else this.#running.push(finish);
      this.#onAssigned();
    });
    ended.catch((error) => {
      this.#failure ??= error;
    });
    const send = (kind: MessageInitShape<typeof AgentMessageSchema>["kind"]): void =>
      void raw.write(envelope(encode(AgentMessageSchema, { kind })));
    const { gpus = 0 } = this.options;
    const devices = Array.from({ length: gpus }, (_, index) => ({
      id: `${index}`,
      index: `${index}`,
      resource: GPU,
    }));
    const first = agent * NODES_PER_AGENT;
    const nodes = Array.from(
      { length: Math.min(NODES_PER_AGENT, this.options.nodes - first) },
      (_, index) => ({
        name: `node-${first + index}`,
        executor: "process",
        ...(accelerator && { accelerator, slice: `slice-${first + index}` }),
        labels: this.options.racks ? { rack: String((first + index) % this.options.racks) } : {},
        resources: {
          cpu: String(this.options.cpus),
          memory: "64Gi",
          ...(gpus > 0 && { [GPU]: String(gpus) }),
        },
        devices,
      }),
    );
    send({ case: "hello", value: { cluster, agentId: `${cluster}-${agent}`, incarnation: "1", nodes } });
    this.#timers.push(setInterval(() => send({ case: "heartbeat", value: {} }), HEARTBEAT_MS));
  }
}
