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
