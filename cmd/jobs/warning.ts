import { SIGNAL_HINT, signalNamed } from "../../domain/jobs/signals.js";
import { parseDuration, refuse } from "../support/options/parsers.js";

export interface WarningOption {
  readonly signal: string;
  readonly secondsBefore: number;
}

/** Such as `USR1@5m`. */
export function parseWarning(text: string): WarningOption {
  const [, name = "", lead = ""] =
    /^([^@]+)@(.+)$/.exec(text) ?? refuse("write a signal and how long before the limit, such as USR1@5m");
  return {
    signal: signalNamed(name) ?? refuse(SIGNAL_HINT),
    secondsBefore: Math.ceil(parseDuration(lead) / 1000),
  };
}
