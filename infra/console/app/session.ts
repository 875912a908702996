import { Code, ConnectError } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { Role, type Token } from "../../../gen/muster/v1/access_pb.js";
import { createMusterClient } from "../../client/web.js";
import { go } from "./route.js";
import { pause, Store } from "./store.js";

const TOKEN_KEY = "muster.token";
/** The browser's last sign-out. A tab notes the one that it came after, so that even a sleeping tab learns of the next. */
const SIGN_OUT_KEY = "muster.sign-out";
const RETRY_MS = 1_000;
const TIMEOUT_MS = 10_000;

export type Session =
  | { readonly state: "waiting" | "out"; readonly problem: string }
  | { readonly state: "in"; readonly caller: Token; readonly token: string };

export const session = new Store<Session>({ state: "waiting", problem: "" });
/** What was wrong with the link that opened the page. It stays until the page changes. */
export const linkProblem = new Store("");
export let api = createMusterClient({ address: location.origin });

/** The visitor, as the rules of permission take them. */
export function visitor(): Caller {
  const { user = "", groups = [], role } = session.value.state === "in" ? session.value.caller : {};
  return { user, groups, role: role === Role.ADMIN ? "admin" : "user" };
}

/** Whether a failure may pass, as opposed to a refusal. */
export function isOutage(error: unknown): boolean {
  const { code, cause } = ConnectError.from(error);
  return code === Code.Unavailable || code === Code.DeadlineExceeded || cause instanceof TypeError;
}

export function problemOf(error: unknown): string {
  const { code, rawMessage, cause } = ConnectError.from(error);
  if (code === Code.DeadlineExceeded) return "The server does not answer.";
  return cause instanceof TypeError ? "The server cannot be reached." : rawMessage;
}

function forget(token: string): void {
  for (const storage of [sessionStorage, localStorage])
    if (storage.getItem(TOKEN_KEY) === token) storage.removeItem(TOKEN_KEY);
}

function leave(problem: string): void {
  api = createMusterClient({ address: location.origin });
  session.set({ state: "out", problem });
}

/** Of every tab. */
export function signOut(): void {
  localStorage.removeItem(TOKEN_KEY);
  localStorage.setItem(SIGN_OUT_KEY, String(Date.now()));
  heedSignOut();
}

export function heedSignOut(): void {
  const last = localStorage.getItem(SIGN_OUT_KEY) ?? "";
  if (last === sessionStorage.getItem(SIGN_OUT_KEY)) return;
  // A tab that has noted none is new, or was signed in by 0.1.0.
  if (last) sessionStorage.removeItem(TOKEN_KEY);
  sessionStorage.setItem(SIGN_OUT_KEY, last);
  if (session.value.state === "in" && session.value.token) leave("");
}

/** A token that has expired or been revoked ends the session. */
export function noticeFailure(error: unknown): undefined {
  if (ConnectError.from(error).code !== Code.Unauthenticated || session.value.state !== "in") return;
  forget(session.value.token);
  leave(problemOf(error));
}

/** Gives why the token was refused, if it was. Waits for a server that is away. */
async function tryToken(token: string, storage?: Storage): Promise<string | undefined> {
  if (/[^\x21-\x7e]/.test(token)) return "That is not a token.";
  const client = createMusterClient({ address: location.origin, token });
  const lastSignOut = localStorage.getItem(SIGN_OUT_KEY);
  for (; ; await pause(RETRY_MS)) {
    if (token && localStorage.getItem(SIGN_OUT_KEY) !== lastSignOut) return "";
    try {
      const caller = await client.tokens.getCaller({}, { timeoutMs: TIMEOUT_MS });
      storage?.setItem(TOKEN_KEY, token);
      api = client;
      return void session.set({ state: "in", caller, token });
    } catch (error) {
      const problem = problemOf(error);
      if (isOutage(error)) {
        if (session.value.state !== "in") session.set({ state: "waiting", problem });
      } else if (ConnectError.from(error).code === Code.Unauthenticated) {
        forget(token);
        return token && problem;
      } else return problem;
    }
  }
}

export async function signIn(token: string, storage: Storage): Promise<void> {
  const refusal = await tryToken(token, storage);
  if (refusal !== undefined) leave(refusal);
}

/** By the first that is good of the link's token, the tab's, the browser's, and none: a server may ask for none. */
export async function resume(): Promise<void> {
  heedSignOut();
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linked) go(location.pathname + location.search, true);
  let problem = linked ? await tryToken(linked, sessionStorage) : "";
  if (problem === undefined) return;
  const remark =
    problem && `You are still signed in as before, since the link's token was refused: ${problem}`;
  for (const storage of [sessionStorage, localStorage, undefined]) {
    const kept = storage ? storage.getItem(TOKEN_KEY) : "";
    if (kept === null) continue;
    const refusal = await tryToken(kept);
    if (refusal === undefined) return linkProblem.set(remark);
    problem ||= refusal;
  }
  leave(problem);
}
