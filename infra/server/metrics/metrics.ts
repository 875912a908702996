import { Code } from "@connectrpc/connect";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { fallbacks } from "../../../domain/wire/source.js";
import type { Cell } from "../../effects/cell.js";
import type { Core } from "../../engine/core.js";
import type { Log } from "../../log/log.js";
import type { Door } from "../../rpc/door.js";
import type { CallObserver } from "../../rpc/guards/chain.js";
import { countJobEvents } from "./job-events.js";
import { stateGauges } from "./state-gauges.js";

const COMMIT_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5];
/** The default, 10 ms, would wake an idle server a hundred times a second. */
const LOOP_SAMPLE_MS = 200;

function statusName(code: Code | undefined): string {
  return code === undefined ? "ok" : Code[code].replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
}

/** One server's Prometheus metrics. No label holds a job's id or a user's name. */
export class Metrics implements CallObserver {
  readonly #registry = new Registry();
  readonly #calls = new Map<string, Map<Code | undefined, number>>();
  #openCalls = 0;

  opened(): void {
    this.#openCalls++;
  }

  /** Counted here, since the library hashes its labels at each increment. */
  closed(name: string, code: Code | undefined): void {
    this.#openCalls--;
    const counts = this.#calls.get(name) ?? new Map<Code | undefined, number>();
    this.#calls.set(name, counts.set(code, (counts.get(code) ?? 0) + 1));
  }

  /** Times the log's appends from now on. */
  watchLog(log: Log): void {
    const seconds = new Histogram({
      name: "muster_commit_duration_seconds",
      help: "How long the log takes to make a batch durable, or to fail.",
      buckets: COMMIT_BUCKETS,
      registers: [this.#registry],
    });
    const append = log.append.bind(log);
    log.append = (...batch) => {
      const startMs = performance.now();
      return append(...batch).finally(() => seconds.observe((performance.now() - startMs) / 1000));
    };
  }

  door(core: Cell): Door {
    const registry = this.#registry;
    collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: LOOP_SAMPLE_MS });
    countJobEvents(core, registry);
    this.#describeServer(core);
    const refresh = stateGauges(core, registry);
    const handle = async () => {
      await refresh();
      return { headers: { "content-type": registry.contentType }, body: await registry.metrics() };
    };
    return { routes: [{ method: "GET", path: "/metrics", access: "user", handle }] };
  }

  #describeServer({ engine, projected }: Core): void {
    const registers = [this.#registry];
    const gauge = (name: string, help: string, value: () => number): void => {
      const metric: Gauge = new Gauge({ name, help, registers, collect: () => metric.set(value()) });
    };
    gauge(
      "muster_log_position",
      "The position of the last event that this server has.",
      () => engine.position,
    );
    gauge("muster_projection_lag_events", "Events that the read models do not show yet.", () =>
      Math.max(0, engine.position - projected.value),
    );
    gauge("muster_writer", "1 on the server that writes the log, and 0 on a follower.", () =>
      Number(engine.isWriter),
    );
    gauge("muster_open_calls", "Calls in progress, streams too.", () => this.#openCalls);
    const fallen: Counter = new Counter({
      name: "muster_wire_fallbacks_total",
      help: "Messages that the written codecs left to protobuf-es. The cause fault is a bug in them.",
      labelNames: ["step", "message", "cause"],
      registers,
      collect: () => {
        fallen.reset();
        for (const { count, ...labels } of fallbacks.values()) fallen.inc(labels, count);
      },
    });
    const calls: Counter = new Counter({
      name: "muster_calls_total",
      help: "Calls that have ended, by RPC or route and by status.",
      labelNames: ["call", "code"],
      registers,
      collect: () => {
        calls.reset();
        for (const [call, counts] of this.#calls) {
          for (const [code, count] of counts) calls.inc({ call, code: statusName(code) }, count);
        }
      },
    });
  }
}
