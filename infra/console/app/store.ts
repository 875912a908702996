import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components follow with `useStore`. */
export class Store<Value> {
  readonly listeners = new Set<() => void>();

  constructor(public value: Value) {}

  set(value: Value): void {
    if (value === this.value) return;
    this.value = value;
    for (const listener of [...this.listeners]) listener();
  }

  /** Returns the function that ends it. */
  listen(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, setSeen] = useState({ value: store.value });
  useLayoutEffect(() => store.listen(() => setSeen({ value: store.value })), [store]);
  return store.value;
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
