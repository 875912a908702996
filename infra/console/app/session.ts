import { Code, ConnectError } from "@connectrpc/connect";
import type { Token } from "../../../gen/muster/v1/access_pb.js";
import { createMusterClient } from "../../client/web.js";
import { go } from "./route.js";
import { Store } from "./store.js";

const KEY = "muster.token";

export type Session =
  | { readonly state: "unknown" }
  | { readonly state: "out"; readonly problem: string }
  | { readonly state: "in"; readonly caller: Token; readonly hasToken: boolean };

export const session = new Store<Session>({ state: "unknown" });
export let api = createMusterClient({ address: location.origin });

export function problemOf(error: unknown): string {
  const { rawMessage, cause } = ConnectError.from(error);
  return cause instanceof TypeError ? "The server cannot be reached." : rawMessage;
}

export function signOut(problem = ""): void {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  api = createMusterClient({ address: location.origin });
  session.set({ state: "out", problem });
}

/** A token that has expired or been revoked ends the session. */
export function noticeFailure(error: unknown): void {
  if (ConnectError.from(error).code === Code.Unauthenticated && session.value.state === "in")
    signOut(problemOf(error));
}

/** Without a storage, the token stays where it is. */
export async function signIn(token: string, storage?: Storage): Promise<void> {
  if (/[^\x21-\x7e]/.test(token)) return signOut("That is not a token.");
  const client = createMusterClient({ address: location.origin, token });
  try {
    const caller = await client.tokens.getCaller({});
    storage?.setItem(KEY, token);
    api = client;
    session.set({ state: "in", caller, hasToken: token !== "" });
  } catch (error) {
    if (ConnectError.from(error).code === Code.Unauthenticated) signOut(token && problemOf(error));
    else session.set({ state: "out", problem: problemOf(error) });
  }
}

/** By the token in the link, or the one that is kept, or none: a server may ask for none. */
export function resume(): Promise<void> {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!linked) return signIn(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "");
  go(location.pathname + location.search, true);
  return signIn(linked, sessionStorage);
}
