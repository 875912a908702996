import type { Random } from "../../domain/workflows/testing/area.js";
import type { Candidate, Election } from "../../infra/log/election.js";
import type { Clock, Life } from "./clock.js";
import type { Weather } from "./weather.js";

const TICK_MS = 100;
const SESSION_MS = 400;

interface Member {
  readonly life: Life;
  readonly candidate: Candidate;
  heardAtMs: number;
  /** Until then its heartbeats are lost, though it runs and may write. */
  cutOffUntilMs: number;
  isInGroup: boolean;
  /** Outcomes of earlier rounds no longer reach it. */
  round: number;
}

/** A consumer group. A member that is thrown out is not told, and outcomes arrive late. */
export class Group {
  readonly #members: Member[] = [];
  #round = 0;

  constructor(
    private readonly clock: Clock,
    private readonly weather: Weather,
    private readonly random: Random,
  ) {
    this.#tick();
  }

  electionFor(life: Life): Election {
    let member: Member | undefined;
    return {
      join: (candidate) => {
        member = {
          life,
          candidate,
          heardAtMs: this.clock.nowMs,
          cutOffUntilMs: 0,
          isInGroup: false,
          round: 0,
        };
        this.#members.push(member);
      },
      resign: () => {
        if (member) Object.assign(member, { isInGroup: false, round: this.#round + 1 });
      },
      close: async () => {
        if (member)
          Object.assign(member, { heardAtMs: -SESSION_MS, cutOffUntilMs: Number.POSITIVE_INFINITY });
      },
    };
  }

  cutOff(life: Life, untilMs: number): void {
    for (const member of this.#members)
      if (member.life === life) member.cutOffUntilMs = Math.max(member.cutOffUntilMs, untilMs);
  }

  #tick(): void {
    const { nowMs } = this.clock;
    let changed = false;
    for (const member of this.#members) {
      if (member.life.isRunning && nowMs >= member.cutOffUntilMs) member.heardAtMs = nowMs;
      const isInGroup = nowMs - member.heardAtMs < SESSION_MS;
      changed ||= isInGroup !== member.isInGroup;
      member.isInGroup = isInGroup;
    }
    if (changed) this.#choose();
    this.clock.after(TICK_MS, () => this.#tick());
  }

  #choose(): void {
    const round = ++this.#round;
    const present = this.#members.filter(({ isInGroup }) => isInGroup);
    const highest = Math.max(...present.map(({ candidate }) => candidate.claim()));
    const chosen = this.random.pick(present.filter(({ candidate }) => candidate.claim() === highest));
    for (const member of present) {
      member.life.after(this.weather.delayMs(), () => {
        if (round < member.round) return;
        member.round = round;
        member.candidate.onOutcome(member === chosen);
      });
    }
  }
}
