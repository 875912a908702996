// A relay sends a call again if its reply was lost, and must get the same split.
import { Refusal } from "../refusal.js";
import type { Iteration, Relay } from "./state.js";

/** Only open calls are sent again, and a worker has one open for each source. */
export const REMEMBERED_CALLS = 4096;
const NUMBERED = /^(.+)\.([1-9a-z][\da-z]{0,9})$/;

export interface RelayCall {
  readonly relay: string;
  /** From 1. */
  readonly call: number;
}

/** A relay's ids are its name, a dot and a count in base 36. */
export function numberedCall(id: string): RelayCall | undefined {
  const [, relay, count] = NUMBERED.exec(id) ?? [];
  return relay && count ? { relay, call: Number.parseInt(count, 36) } : undefined;
}

export function relayOf({ relays, relayNumbers }: Iteration, name: string): Relay | undefined {
  return relays[relayNumbers.get(name) ?? -1];
}

export function meetRelay({ relays, relayNumbers }: Iteration, name: string): Relay {
  const relay = { calls: [], indexes: [], highestCall: 0, forgottenCall: 0 };
  relayNumbers.set(name, relays.push(relay) - 1);
  return relay;
}

export function remember(relay: Relay, call: number, index: number): void {
  relay.highestCall = Math.max(relay.highestCall, call);
  relay.indexes.push(index);
  if (relay.calls.push(call) < 2 * REMEMBERED_CALLS) return;
  relay.forgottenCall = Math.max(relay.forgottenCall, ...relay.calls.splice(0, REMEMBERED_CALLS));
  relay.indexes.splice(0, REMEMBERED_CALLS);
}

/** The index of the split that the call has had, if it has had one. */
export function earlierIndex(iteration: Iteration, { relay: name, call }: RelayCall): number | undefined {
  const relay = relayOf(iteration, name);
  if (!relay || call > relay.highestCall) return undefined;
  const index = relay.indexes[relay.calls.lastIndexOf(call)];
  if (index !== undefined || call > relay.forgottenCall) return index;
  throw new Refusal(
    "exhausted",
    `a relay may have ${REMEMBERED_CALLS} calls open for one iteration's splits`,
  );
}
