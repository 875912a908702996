import { invalid, quoted } from "../refusal.js";

/** With their numbers on Linux, for x86 and ARM. */
const SIGNALS = new Map(
  Object.entries({
    ...{ HUP: 1, INT: 2, QUIT: 3, ABRT: 6, KILL: 9, USR1: 10, USR2: 12, PIPE: 13, ALRM: 14, TERM: 15 },
    ...{ CONT: 18, STOP: 19, TSTP: 20, TTIN: 21, TTOU: 22, URG: 23, XCPU: 24, WINCH: 28 },
  }),
);

export const SIGNAL_HINT = `choose from ${[...SIGNALS.keys()].join(", ")}`;

/** "SIGUSR1" for `usr1`, `SIGUSR1` or `10`. */
export function signalNamed(text: string): string | undefined {
  const bare = text.toUpperCase().replace(/^SIG/, "");
  const name = SIGNALS.has(bare) ? bare : [...SIGNALS].find(([, number]) => String(number) === text)?.[0];
  return name && `SIG${name}`;
}

export function checkSignal(signal: string, path: string): void {
  if (signalNamed(signal) !== signal)
    throw invalid(path, `${quoted(signal)} is not the name of a signal, such as "SIGUSR1"`);
}
