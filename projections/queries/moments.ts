import { timestampMs } from "@bufbuild/protobuf/wkt";
import { invalid } from "../../domain/refusal.js";
import type { Moment } from "../../gen/muster/v1/moment_pb.js";
import type { Views } from "../views.js";
import { NOW } from "./now.js";

export interface Stamp {
  readonly position: number;
  readonly timeMs: number;
}

const STAMPS = "SELECT position, time_ms AS timeMs FROM events";

/** The last event up to the position. */
export function stampAt(views: Views, position: number): Stamp | undefined {
  return views.get(`${STAMPS} WHERE position <= ? ORDER BY position DESC LIMIT 1`, position);
}

export function firstStamp(views: Views): Stamp | undefined {
  return views.get(`${STAMPS} ORDER BY position LIMIT 1`);
}

/** That of the last event up to the time, or 0. Times never fall as positions rise, so they need no index. */
export function positionAtTime(views: Views, timeMs: number): number {
  let [low, high] = [0, views.position()];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    const stamp = stampAt(views, middle);
    if (stamp && stamp.timeMs > timeMs) high = stamp.position - 1;
    else low = middle;
  }
  return stampAt(views, low)?.position ?? 0;
}

/** `NOW` if the moment is unset. */
export function positionOf(views: Views, moment: Moment | undefined): number {
  const at = moment?.at;
  if (at?.case === undefined) return NOW;
  if (at.case === "time") return positionAtTime(views, timestampMs(at.value));
  const end = views.position();
  if (at.value > end) throw invalid("at", `position ${at.value} is past the log's end, ${end}`);
  return Number(at.value);
}
