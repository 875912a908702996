import { CommanderError } from "@commander-js/extra-typings";
import { oneLine } from "../../infra/support/words.js";

const FAILED = 1;
const MISUSED = 2;
/** As `timeout` exits. */
export const TIMED_OUT = 124;

/** A mistake in a command line that no single option's parser can see. */
export class Misuse extends Error {
  override name = "Misuse";
}

/** An RPC's error has its status code in `message`, and the server's own words in `rawMessage`. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return "rawMessage" in error && error.rawMessage ? String(error.rawMessage) : error.message;
}

/** Says what went wrong, a line for each mistake, and gives the exit code. */
export function reportFailure(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : MISUSED;
  const mistakes: unknown[] = error instanceof AggregateError ? error.errors : [error];
  for (const mistake of mistakes) process.stderr.write(`muster: ${oneLine(messageOf(mistake))}\n`);
  // A bundle and what it loads on demand each have a copy of the class.
  return error instanceof Error && error.name === "Misuse" ? MISUSED : FAILED;
}
