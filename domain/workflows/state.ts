import { timestampMs } from "@bufbuild/protobuf/wkt";
import { Role } from "../../gen/muster/v1/access_pb.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { JobEvent } from "../../gen/muster/v1/job_events_pb.js";
import { isBuiltInAdmin } from "../access/caller.js";
import { type Access, createAccess, evolveAccess } from "../access/state.js";
import { evolveCapacity, silenceAgents } from "../capacity/evolve.js";
import { type Capacity, createCapacity } from "../capacity/state.js";
import { evolveCoordination } from "../coordination/evolve.js";
import type { Coordinators } from "../coordination/state.js";
import { createFederation, evolveFederation, type Federation, forgetEndedJob } from "../federation/state.js";
import { accrue } from "../jobs/accounts.js";
import { evolveJobs } from "../jobs/evolve.js";
import { evolveQueues } from "../jobs/evolve-queues.js";
import { createNotices, evolveNotices, type Notices } from "../jobs/notices.js";
import { bringBack } from "../jobs/set-aside.js";
import { dropUnaccepted, evolveStaging } from "../jobs/staging.js";
import { createJobs, type Jobs } from "../jobs/state.js";
import { excuse } from "../jobs/suspicion.js";
import { evolveReservations } from "../reservations/evolve.js";
import { createReservations, type Reservations } from "../reservations/state.js";
import { evolveTfData, noteNewWriter } from "../tf-data/evolve.js";
import { createTfData, type TfData } from "../tf-data/state.js";
import { evolveRestore, type Restore } from "./restore.js";

/**
 * What the writer decides from: live things only.
 * It is plain data (objects, arrays, maps, sets; no classes or functions), so that it can be copied whole.
 */
export interface State {
  readonly restore: Restore;
  readonly access: Access;
  readonly capacity: Capacity;
  readonly coordinators: Coordinators;
  readonly jobs: Jobs;
  readonly notices: Notices;
  readonly reservations: Reservations;
  readonly tfData: TfData;
  readonly federation: Federation;
}

export function createState(): State {
  return {
    restore: { heldAt: undefined },
    access: createAccess(),
    capacity: createCapacity(),
    coordinators: new Map(),
    jobs: createJobs(),
    notices: createNotices(),
    reservations: createReservations(),
    tfData: createTfData(),
    federation: createFederation(),
  };
}

/** 0.1.0 did not record whether an admin submitted a job. The token that its event names tells. */
function withRole({ tokens }: Access, event: JobEvent, actor: string, tokenId: string): JobEvent {
  const { kind } = event;
  if (kind.case !== "jobSubmitted" || kind.value.byAdmin !== undefined) return event;
  const { owner } = kind.value;
  const byAdmin = isBuiltInAdmin(owner) || (owner === actor && tokens.get(tokenId)?.role === Role.ADMIN);
  return { ...event, kind: { case: kind.case, value: { ...kind.value, byAdmin } } };
}

export function evolve(state: State, event: Event): void {
  const { area, actor, time, tokenId, retryKey } = event;
  const nowMs = time ? timestampMs(time) : 0;
  switch (area.case) {
    case "writer":
      silenceAgents(state.capacity);
      bringBack(state.jobs);
      dropUnaccepted(state.jobs);
      noteNewWriter(state.tfData);
      break;
    case "cell":
      evolveRestore(state.restore, area.value, time);
      break;
    case "access":
      evolveAccess(state.access, area.value);
      break;
    case "capacity":
      evolveCapacity(state.capacity, area.value);
      if (area.value.kind.case === "outageSet") excuse(state.jobs, area.value.kind.value.excusedJobIds);
      break;
    case "coordination":
      evolveCoordination(state.coordinators, area.value, nowMs);
      break;
    case "queues":
      evolveQueues(state.jobs, area.value);
      break;
    case "staging":
      evolveStaging(state.jobs, area.value, event);
      break;
    case "reservations":
      for (const queue of state.jobs.queues.values()) accrue(queue, nowMs);
      evolveReservations(state.reservations, state.capacity, state.jobs.queues, area.value, time);
      break;
    case "tfData":
      evolveTfData(state.tfData, area.value, time, retryKey);
      break;
    case "jobs":
      evolveJobs(
        state.jobs,
        state.capacity,
        withRole(state.access, area.value, actor, tokenId),
        actor,
        nowMs,
      );
      evolveNotices(state.notices, area.value, nowMs);
      forgetEndedJob(state.federation, area.value);
      break;
    case "federation":
      evolveFederation(state.federation, area.value);
      break;
  }
}
