import { askAgainAtOnce, pulse } from "../live.js";
import { isOutage, problemOf } from "../session.js";
import type { Group } from "./subject.js";
import type { Verb } from "./verbs.js";

/** In jobs. */
export interface Outcome {
  readonly changed: number;
  /** The server left them as they were. */
  readonly passed: number;
  /** Their call was sent, and has had no answer. */
  readonly unanswered: number;
  readonly problem: string;
}

/** Reports before each call, and gives how it ended. After the signal, nothing more is sent. */
export async function carryOut(
  verb: Verb,
  groups: readonly Group[],
  value: string,
  signal: AbortSignal,
  report: (outcome: Outcome) => void,
): Promise<Outcome> {
  let outcome: Outcome = { changed: 0, passed: 0, unanswered: 0, problem: "" };
  try {
    // A command that is sent to a frozen server cannot be taken back, and is carried out when it wakes.
    report(outcome);
    await pulse(signal);
    for (const jobIds of verb.batches(groups)) {
      signal.throwIfAborted();
      outcome = { ...outcome, unanswered: jobIds.length };
      report(outcome);
      const { length } = (await verb.call(jobIds, value, { signal })).jobIds;
      const { changed, passed } = outcome;
      outcome = {
        ...outcome,
        changed: changed + length,
        passed: passed + jobIds.length - length,
        unanswered: 0,
      };
    }
    return outcome;
  } catch (error) {
    if (signal.aborted) return { ...outcome, problem: "You stopped it." };
    return { ...outcome, unanswered: isOutage(error) ? outcome.unanswered : 0, problem: problemOf(error) };
  } finally {
    askAgainAtOnce();
  }
}
