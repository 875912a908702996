const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Resolves at the first of the signals. A second one ends the process at once, as it does by default. */
export function untilSignal(signals: readonly NodeJS.Signals[] = STOP_SIGNALS): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals): void => {
      for (const name of signals) process.off(name, stop);
      resolve(signal);
    };
    for (const name of signals) process.on(name, stop);
  });
}
