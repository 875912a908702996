import type { Random } from "../../domain/workflows/testing/area.js";

/** How badly the network behaves. Each seed has its own rates, until the calm. */
export class Weather {
  isCalm = false;
  readonly #rates: Record<"delay" | "loss" | "duplicate", number>;

  constructor(private readonly random: Random) {
    const rate = (): number => random.pick([0, 0.01, 0.03, 0.1]) ?? 0;
    this.#rates = { delay: rate(), loss: rate(), duplicate: rate() };
  }

  brings(fault: "delay" | "loss" | "duplicate"): boolean {
    return !this.isCalm && this.random.chance(this.#rates[fault]);
  }

  delayMs(): number {
    return 1 + this.random.int(this.brings("delay") ? 1_500 : 20);
  }
}
