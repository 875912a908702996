import { Mailbox } from "./mailbox.js";

/** For an outcome that nobody needs. */
export function ignore(): void {}

export function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Yields from all the sources as they deliver, reading each only as fast as the consumer takes. */
export async function* merge<Item>(sources: readonly AsyncIterator<Item>[]): AsyncGenerator<Item> {
  const ready = new Mailbox<[AsyncIterator<Item>, IteratorResult<Item>]>();
  const pull = (source: AsyncIterator<Item>): void => {
    source.next().then(
      (result) => ready.send([source, result]),
      (error: unknown) => ready.close(error),
    );
  };
  let open = sources.length;
  for (const source of sources) pull(source);
  for await (const [source, result] of ready) {
    if (result.done && --open === 0) return;
    if (result.done) continue;
    yield result.value;
    pull(source);
  }
}
