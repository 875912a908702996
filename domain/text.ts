import { invalid, quoted } from "./refusal.js";

export const MAX_REASON_LENGTH = 1_000;

const CONTROL_CHARACTER = /\p{Cc}/u;

/** Text that will be shown on one line. */
export function checkLine(text: string, path: string, maxLength: number): void {
  if (text.length > maxLength) {
    throw invalid(path, `is ${text.length} characters long; the limit is ${maxLength}`);
  }
  if (CONTROL_CHARACTER.test(text)) throw invalid(path, `${quoted(text)} has a control character`);
}

export function checkName(text: string, path: string, maxLength = 253): void {
  if (text.trim() === "") throw invalid(path, "is required");
  checkLine(text, path, maxLength);
}

export function checkClusterName(name: string, path: string): void {
  checkName(name, path);
  if (name.includes("/")) throw invalid(path, `${quoted(name)} has a slash`);
}

/** Such as "failed: exited with code 3". A cause such as "cancelled by ada" says it all by itself. */
export function withCause(outcome: string, cause = ""): string {
  if (cause.startsWith(`${outcome} by `)) return cause;
  return cause ? `${outcome}: ${cause}` : outcome;
}

export function plural(count: number | bigint, noun: string): string {
  return `${count} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

export function percentText(share: number): string {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${Number((share * 100).toPrecision(3))}%`;
}

/** Exact, and as options take it, such as `1d12h`. */
export function secondsText(seconds: number): string {
  const parts = { d: seconds / 86_400, h: (seconds / 3600) % 24, m: (seconds / 60) % 60, s: seconds % 60 };
  return (
    Object.entries(parts).reduce(
      (text, [unit, count]) => (count >= 1 ? `${text}${Math.floor(count)}${unit}` : text),
      "",
    ) || "0s"
  );
}
