import type { HandlerContext } from "@connectrpc/connect";
import type { Call } from "./call.js";
import type { GuardChain } from "./chain.js";

/**
 * A handler's stream, ended with the cause as soon as the call is interrupted, whether or not the
 * handler notices. So a stream that was cut short never looks complete.
 */
export async function* guardStream<T>(
  start: () => AsyncIterable<T>,
  guards: GuardChain,
  call: Call,
  { signal }: Pick<HandlerContext, "signal">,
): AsyncGenerator<T> {
  let iterator: AsyncIterator<T> | undefined;
  // Racing against one long-lived promise would keep every message in memory.
  let stopWaiting: (reason: unknown) => void = () => {};
  const onAbort = (): void => stopWaiting(signal.reason);
  signal.addEventListener("abort", onAbort);
  try {
    const source = start()[Symbol.asyncIterator]();
    iterator = source;
    for (;;) {
      signal.throwIfAborted();
      const next = await new Promise<IteratorResult<T>>((resolve, reject) => {
        stopWaiting = reject;
        source.next().then(resolve, reject);
      });
      guards.recheck(call);
      signal.throwIfAborted();
      if (next.done) return;
      yield next.value;
    }
  } catch (error) {
    throw guards.explain(error, call, signal);
  } finally {
    signal.removeEventListener("abort", onAbort);
    iterator?.return?.().catch((error) => guards.explain(error, call, signal));
  }
}
