export type RefusalCode =
  | "invalid"
  | "not-found"
  | "already-exists"
  | "wrong-state"
  | "unauthenticated"
  | "denied"
  | "exhausted"
  | "unavailable"
  | "unimplemented";

/** A command or query that cannot be carried out. Its message names the cause, for a person. */
export class Refusal extends Error {
  override name = "Refusal";

  /** `path` names the part of the request at fault, such as `jobs[2].spec.pods[0]`. */
  constructor(
    readonly code: RefusalCode,
    readonly problem: string,
    readonly path = "",
  ) {
    super(path ? `${path}: ${problem}` : problem);
  }
}

export function invalid(path: string, problem: string): Refusal {
  return new Refusal("invalid", problem, path);
}

const MAX_QUOTED_LENGTH = 120;

/** A user's text as it appears in a message: quoted, escaped and cut short. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text);
}
