import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Event, EventSchema } from "../../gen/muster/v1/event_pb.js";
import { SYSTEM } from "../access/caller.js";
import type { Context, Draft } from "../decision.js";
import { build } from "../wire/build.js";
import { REACTIONS } from "./follow-ups.js";
import { evolve, type State } from "./state.js";

/** Evolves the state by a decision's events and the reactions to them. After a throw, the state is spoilt. */
export function applyDrafts(state: State, drafts: readonly Draft[], context: Context): Event[] {
  const events: Event[] = [];
  const time = timestampFromMs(context.nowMs);
  const apply = (draft: Draft, actor: string): void => {
    const event = build(EventSchema, draft);
    event.time = time;
    event.actor ||= actor;
    event.requestId ||= context.caller.requestId ?? "";
    event.tokenId ||= context.caller.tokenId ?? "";
    evolve(state, event);
    events.push(event);
  };
  for (const draft of drafts) apply(draft, context.caller.user);
  // The list grows while it is read.
  for (const event of events) {
    for (const react of REACTIONS)
      for (const draft of react(state, event, context)) apply(draft, SYSTEM.user);
  }
  return events;
}
