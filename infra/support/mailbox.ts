/** A queue with one reader, who gets what was sent before it was closed, and then its error, if any. */
export class Mailbox<Item> implements AsyncIterable<Item> {
  #items: Item[] = [];
  #wake: () => void = () => {};
  #end: { readonly error: unknown } | undefined;

  get size(): number {
    return this.#items.length;
  }

  get isClosed(): boolean {
    return this.#end !== undefined;
  }

  send(item: Item): void {
    if (this.#end) return;
    this.#items.push(item);
    this.#wake();
  }

  close(error?: unknown): void {
    this.#end ??= { error };
    this.#wake();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Item> {
    while (this.#items.length > 0 || !this.#end) {
      if (this.#items.length > 0) yield* this.#items.splice(0);
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
    if (this.#end.error !== undefined) throw this.#end.error;
  }
}
