import { type Content, contentsOf, seal, unseal, widthOf } from "./batch.js";
import { Cursor } from "./cursor.js";
import { type AppendResult, type Checkpoint, type Commit, type Log, START } from "./log.js";
import type { RecordStore } from "./store.js";

export interface ChainOptions {
  /** In [0, 1). A simulator passes a seeded one. */
  readonly random?: () => number;
  /** Called with the hash of the log's first batch, whenever that is read or written. */
  readonly onFirstBatch?: (hash: string) => void;
}

/** The log, over any store of records. */
export class Chain implements Log {
  readonly #store: RecordStore;
  readonly #options: ChainOptions;
  /** Where the last read stopped, so that following the log does not fetch a payload's chunks again. */
  #parked: { readonly after: Checkpoint; readonly cursor: Cursor } | undefined;

  constructor(store: RecordStore, options: ChainOptions = {}) {
    this.#store = store;
    this.#options = options;
  }

  async *read(after: Checkpoint): AsyncGenerator<Commit> {
    const parked = this.#unpark(after);
    const cursor = parked ?? new Cursor(this.#store, after);
    let unchecked = !parked && after.offset > 0;
    let last = after;
    for await (const page of cursor.pages(await this.#store.end(), cursor.tip.offset - Number(unchecked))) {
      for (const record of page) {
        if (unchecked) {
          cursor.requireOwnBatch(record);
          unchecked = false;
          continue;
        }
        const { batch, counts } = cursor.step(record);
        if (counts && batch.position === 1) this.#options.onFirstBatch?.(batch.hash);
        const commit = counts ? cursor.commit(batch) : undefined;
        if (!commit) continue;
        last = commit.end;
        yield commit;
      }
    }
    this.#parked = { after: last, cursor };
  }

  async *batches(): AsyncGenerator<Uint8Array[]> {
    const cursor = new Cursor(this.#store, START);
    for await (const page of cursor.pages(await this.#store.end()))
      yield page.filter((record) => cursor.step(record).counts).map(({ bytes }) => bytes);
  }

  async append(head: Checkpoint, events: readonly Uint8Array[]): Promise<AppendResult> {
    this.#parked = undefined;
    let tip = head;
    for (const content of contentsOf(events)) {
      const next = await this.#place(tip, content);
      if (!next) return { won: false };
      if (next.position === widthOf(content)) this.#options.onFirstBatch?.(next.hash);
      tip = next;
    }
    return { won: true, end: tip };
  }

  async endsAt(head: Checkpoint): Promise<boolean> {
    if ((await this.#store.end()) === head.offset) return true;
    for await (const _commit of this.read(head)) return false;
    return true;
  }

  async extent(): Promise<number> {
    const end = await this.#store.end();
    const [last] = end > 0 ? await this.#store.fetch(end - 1) : [];
    const batch = last && unseal(last.bytes);
    return typeof batch === "object" ? batch.position + widthOf(batch.content) - 1 : 0;
  }

  wait(head: Checkpoint): Promise<void> {
    // Batches that do not count may follow the head.
    const { offset } = this.#parked?.after.hash === head.hash ? this.#parked.cursor.tip : head;
    return this.#store.wait?.(offset) ?? new Promise(() => {});
  }

  close(): Promise<void> {
    return this.#store.close();
  }

  #unpark(after: Checkpoint): Cursor | undefined {
    const parked = this.#parked;
    if (parked?.after.hash !== after.hash || parked.after.offset !== after.offset) return undefined;
    this.#parked = undefined;
    return parked.cursor;
  }

  /** Gives the place after the batch, or nothing if another writer committed first. */
  async #place(head: Checkpoint, content: Content): Promise<Checkpoint | undefined> {
    const random = this.#options.random ?? Math.random;
    // A batch on a shortened log would leave a gap that no reader can pass, even once the loss is accepted.
    const requireHead = async (): Promise<void> => {
      for await (const _commit of this.read(head)) return;
    };
    for (let tip = head; ; ) {
      const { bytes, hash } = seal(tip, content, Math.floor(random() * Number.MAX_SAFE_INTEGER));
      const offset = await this.#store.send(bytes, requireHead);
      if (offset === tip.offset)
        return { position: tip.position + widthOf(content), offset: offset + 1, hash };
      const cursor = new Cursor(this.#store, tip);
      const outcome = await this.#readGap(cursor, offset, hash);
      if (outcome !== "displaced") return outcome === "won" ? cursor.tip : undefined;
      tip = cursor.tip;
    }
  }

  /** Finds what took the position. Chunks commit nothing, so a batch that they displace goes again. */
  async #readGap(cursor: Cursor, offset: number, hash: string): Promise<"won" | "lost" | "displaced"> {
    const { position } = cursor.tip;
    cursor.requireEnd(offset);
    for await (const page of cursor.pages(offset + 1)) {
      for (const record of page) {
        const { batch, counts } = cursor.step(record);
        if (counts && batch.hash === hash) return "won";
        if (counts && batch.content.case !== "chunk") return "lost";
      }
    }
    if (cursor.tip.position > position) return "displaced";
    throw cursor.damage(offset, "the batch that was just stored here is gone");
  }
}
