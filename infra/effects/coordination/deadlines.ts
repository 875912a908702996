import { taskCountOf } from "../../../domain/coordination/config.js";
import type { Kind } from "../../../domain/coordination/events.js";
import { barrierKey, type Round } from "../../../domain/coordination/names.js";
import { BarrierKind, type CoordinatorConfig } from "../../../gen/muster/v1/coordination_pb.js";

const QUIET_FRACTION = 0.75;

export interface Due {
  readonly rounds: Round[];
  readonly overdue: number[];
  /** Tasks that have fallen quiet, or are heard again. */
  readonly changed: number[];
  /** Nothing has happened for a heartbeat timeout. */
  readonly idle: boolean;
}

/** One coordinator's deadlines, on the hub's clock. They are in no event, so a new writer starts them afresh. */
export class Deadlines {
  /** By the wall clock, for people. */
  readonly heardAtMs = new Map<number, number>();
  /** Tasks whose client dropped its poll, which it does only by dying or shutting down. */
  readonly hungUp = new Set<number>();
  readonly quiet = new Set<number>();
  readonly #silentSince = new Map<number, number>();
  readonly #rounds = new Map<string, { round: Round; dueAt: number }>();
  readonly #timeoutMs: number;
  #idleSince: number | undefined;

  constructor(
    private readonly config: CoordinatorConfig,
    private readonly now: () => number,
  ) {
    this.#timeoutMs = Number(config.heartbeatTimeoutInMs);
    this.#idleSince = now();
  }

  expect(task: number): void {
    this.#silentSince.set(task, this.now());
  }

  expectRound(round: Round, timeoutMs: number | bigint | undefined): void {
    if (timeoutMs !== undefined)
      this.#rounds.set(barrierKey(round), { round, dueAt: this.now() + Number(timeoutMs) });
  }

  hear(task: number): void {
    this.expect(task);
    this.heardAtMs.set(task, Date.now());
    this.hungUp.delete(task);
  }

  stir(): void {
    this.#idleSince = this.now();
  }

  notice(kind: Kind): void {
    this.stir();
    if (kind.case === "taskRegistered") this.hear(kind.value.task);
    else if (kind.case === "taskArrived") this.heardAtMs.set(kind.value.task, Date.now());
    else if (kind.case === "taskLeft") this.#silentSince.delete(kind.value.task);
    else if (kind.case === "barrierOpened" && kind.value.round)
      this.expectRound(kind.value.round, kind.value.timeoutMs);
    else if (kind.case === "barrierEnded" && kind.value.round) {
      this.#rounds.delete(barrierKey(kind.value.round));
      if (kind.value.round.kind !== BarrierKind.REGISTER || kind.value.error) return;
      for (let task = taskCountOf(this.config); task-- > 0; ) this.expect(task);
    }
  }

  /** Each thing falls due once. */
  takeDue(): Due {
    const now = this.now();
    const idle = this.#idleSince !== undefined && now - this.#idleSince > this.#timeoutMs;
    if (idle) this.#idleSince = undefined;
    const due: Due = { rounds: [], overdue: [], changed: [], idle };
    for (const [key, { round, dueAt }] of this.#rounds) {
      if (dueAt <= now && this.#rounds.delete(key)) due.rounds.push(round);
    }
    for (const [task, since] of this.#silentSince) {
      const isQuiet = now - since > this.#timeoutMs * QUIET_FRACTION;
      if (isQuiet !== this.quiet.has(task)) due.changed.push(task);
      if (isQuiet) this.quiet.add(task);
      else this.quiet.delete(task);
      if (now - since > this.#timeoutMs && this.#silentSince.delete(task)) due.overdue.push(task);
    }
    return due;
  }
}
