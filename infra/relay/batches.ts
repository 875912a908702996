import { setImmediate as nextTurn } from "node:timers/promises";

const BATCH_BYTES = 2 ** 20;
const BATCH_ITEMS = 2000;

/** A queue with one reader, who takes together what was added in one turn of the event loop. */
export class Batches<Item> implements AsyncIterable<Item[]> {
  #items: Item[] = [];
  #wake: () => void = () => {};
  #closed = false;

  constructor(private readonly bytesOf: (item: Item) => number) {}

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    this.#items.push(item);
    this.#wake();
  }

  /** What has not been taken is dropped. */
  close(): void {
    this.#closed = true;
    this.#wake();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Item[]> {
    while (!this.#closed) {
      if (this.#items.length > 0) yield this.#take();
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
        await nextTurn();
      }
    }
  }

  #take(): Item[] {
    let bytes = 0;
    const over = this.#items.findIndex((item, index) => {
      bytes += this.bytesOf(item);
      return index > 0 && (bytes > BATCH_BYTES || index === BATCH_ITEMS);
    });
    return this.#items.splice(0, over < 0 ? this.#items.length : over);
  }
}
