import { create, toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { SYSTEM } from "../../domain/access/caller.js";
import type { Draft } from "../../domain/decision.js";
import { decodeEntry, timeOf } from "../../domain/entry.js";
import { foundingEvents } from "../../domain/jobs/queues.js";
import { createState, evolve, type State } from "../../domain/workflows/state.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { type Checkpoint, type Commit, LogDamaged, START } from "../log/log.js";
import { VERSION } from "../support/version.js";

export interface Writer {
  readonly id: string;
  readonly address: string;
  /** That of its election. */
  readonly position: number;
}

/** All that follows from the log up to `head`. A snapshot holds one. */
export interface Replica {
  readonly state: State;
  head: Checkpoint;
  /** That of the last event. */
  timeMs: number;
  /** The last one elected, which may have died since. */
  writer: Writer | undefined;
}

export function createReplica(): Replica {
  return { state: createState(), head: START, timeMs: 0, writer: undefined };
}

/** The events with which a server stands as the writer. */
export function electionAfter(
  head: Checkpoint,
  writerId: string,
  address: string,
  nowMs: number,
): Uint8Array[] {
  const value = { writerId, address, version: VERSION };
  const elected: Draft = { area: { case: "writer", value: { kind: { case: "writerElected", value } } } };
  const time = timestampFromMs(nowMs);
  return [elected, ...(head.position === 0 ? foundingEvents() : [])].map((draft) =>
    toBinary(EventSchema, { ...create(EventSchema, draft), time, actor: SYSTEM.user }),
  );
}

/** After a throw, the replica is spoilt. */
export function absorb(replica: Replica, { events, end }: Commit): void {
  let position = end.position - events.length;
  for (const bytes of events) {
    const { event } = decodeEntry(++position, bytes);
    try {
      evolve(replica.state, event);
    } catch (cause) {
      throw new LogDamaged(
        `The event at position ${position} does not follow from those before it: ${cause}`,
        {
          cause,
        },
      );
    }
    replica.timeMs = timeOf(event);
    if (event.area.case !== "writer" || event.area.value.kind.case !== "writerElected") continue;
    const { writerId, address } = event.area.value.kind.value;
    replica.writer = { id: writerId, address, position };
  }
  replica.head = end;
}
