import { LogUnavailable } from "../../infra/log/log.js";
import type { RecordStore } from "../../infra/log/store.js";
import type { Clock, Life } from "./clock.js";
import type { Weather } from "./weather.js";

const FETCH_RECORDS = 8;
/** In place of an offset. */
const LOST = -1;

/** A partition behind a bad network: requests and answers are late or lost, and sends land twice or long after. */
export class Broker {
  readonly #records: Uint8Array[] = [];
  readonly #waiting: (() => void)[] = [];
  downUntilMs = 0;
  hasLostData = false;

  constructor(
    private readonly clock: Clock,
    private readonly weather: Weather,
    private readonly onRecord: (offset: number, bytes: Uint8Array) => void,
  ) {}

  storeFor(life: Life): RecordStore {
    const records = this.#records;
    return {
      name: "the simulator",
      send: async (bytes, check) => {
        if (this.hasLostData) {
          await check?.();
          throw new Error("a server wrote to a log that had lost data");
        }
        if (this.weather.brings("duplicate"))
          this.clock.after(50 * this.weather.delayMs(), () => this.#add(bytes));
        return this.ask(life, () => this.#add(bytes));
      },
      sendAll: () => Promise.reject(new Error("a server copies no log")),
      end: () => this.ask(life, () => records.length),
      fetch: (from) =>
        this.ask(life, () =>
          records.slice(from, from + FETCH_RECORDS).map((bytes, index) => ({ offset: from + index, bytes })),
        ),
      wait: (offset) =>
        new Promise((resolve) => {
          const answer = (): unknown => life.after(this.weather.delayMs(), resolve);
          if (offset < records.length) answer();
          else this.#waiting.push(answer);
        }),
      close: async () => {},
    };
  }

  /** It comes back from an older disk, with so many records. What was on its way to it is lost. */
  loseAllBut(kept: number): void {
    this.hasLostData = true;
    this.#records.length = kept;
  }

  #add(bytes: Uint8Array): number {
    if (this.hasLostData) return LOST;
    const offset = this.#records.push(bytes) - 1;
    this.onRecord(offset, bytes);
    for (const answer of this.#waiting.splice(0)) answer();
    return offset;
  }

  /** A request that has left is served even if its sender has died or given up. One that `isHeldUp` always is. */
  ask<Answer>(life: Life, serve: () => Answer, isHeldUp = false): Promise<Answer> {
    const { clock, weather } = this;
    return new Promise((resolve, reject) => {
      const giveUp = (): unknown =>
        life.after(weather.delayMs(), () => reject(new LogUnavailable("timed out")));
      if (isHeldUp || clock.nowMs < this.downUntilMs || weather.brings("loss")) {
        giveUp();
        if (isHeldUp || weather.brings("loss") || weather.brings("delay"))
          clock.after(20 * weather.delayMs(), serve);
        return;
      }
      clock.after(weather.delayMs(), () => {
        const answer = serve();
        if (answer === LOST || weather.brings("loss")) giveUp();
        else life.after(weather.delayMs(), () => resolve(answer));
      });
    });
  }
}
