import { type Duration, durationMs, type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ReservationSpec } from "../../gen/muster/v1/reservation_pb.js";
import { invalid, quoted } from "../refusal.js";
import { checkClusterName, checkLine, checkName } from "../text.js";
import { hostsPerSlice } from "./accelerators.js";

const MAX_ID_LENGTH = 128;
const MAX_HOSTS = 4_096;
const MAX_LABELS = 64;
/** It is passed to a shell as one argument, and is in the log once for each host. */
const MAX_SCRIPT_BYTES = 64 * 1024;
const MAX_SCRIPT_BYTES_IN_ALL = 8 * 1024 * 1024;
const MAX_DURATION_MS = 100 * 365 * 86_400_000;
const LAST_TIME_MS = Date.UTC(9999, 11, 31);
const ID = /^[A-Za-z0-9_.~+%-]+$/;

function checkId(id: string, path: string): void {
  checkLine(id, path, MAX_ID_LENGTH);
  if (!ID.test(id)) throw invalid(path, `${quoted(id)} may hold only letters, digits and _ . ~ + % -`);
  if (id === "." || id === "..") throw invalid(path, `${quoted(id)} cannot be part of a URL's path`);
}

export function checkedMs(duration: Duration, path: string): number {
  const ms = durationMs(duration);
  if (ms < 0 || ms > MAX_DURATION_MS) throw invalid(path, `${ms / 1000}s is not from 0 to 100 years`);
  return ms;
}

export function timeText(time: Timestamp): string {
  return new Date(timestampMs(time)).toISOString().replace(".000Z", "Z");
}

function checkTimes({ startAfterTime: after, startByTime: by }: ReservationSpec): void {
  for (const [path, time] of Object.entries({ "spec.startAfterTime": after, "spec.startByTime": by })) {
    if (time && !(time.seconds >= 0n && time.nanos >= 0 && timestampMs(time) <= LAST_TIME_MS))
      throw invalid(path, `${time.seconds} seconds from 1970 is not a time from then to the year 9999`);
  }
  if (after && by && timestampMs(by) <= timestampMs(after))
    throw invalid("spec.startByTime", `${timeText(by)} is not after the earliest start, ${timeText(after)}`);
}

function checkScript(script: string, hosts: number): void {
  const [path, bytes] = ["spec.startupScript", new TextEncoder().encode(script).length];
  const limit = Math.min(MAX_SCRIPT_BYTES, Math.floor(MAX_SCRIPT_BYTES_IN_ALL / hosts));
  if (bytes > limit) throw invalid(path, `is ${bytes} bytes long; the limit is ${limit}`);
  if (script.includes("\0")) throw invalid(path, "has a NUL character, which no shell can take");
}

/** The spec has its defaults. */
export function checkReservationSpec(spec: ReservationSpec): void {
  checkId(spec.name, "spec.name");
  checkId(spec.sliceName, "spec.sliceName");
  checkName(spec.project, "spec.project");
  checkClusterName(spec.cluster, "spec.cluster");
  checkName(spec.accelerator, "spec.accelerator");
  checkLine(spec.image, "spec.image", 1_000);
  const hosts = spec.sliceCount * hostsPerSlice(spec.accelerator);
  if (hosts > MAX_HOSTS) {
    const what = `${spec.sliceCount} slices of ${spec.accelerator} are ${hosts} hosts`;
    throw invalid("spec.sliceCount", `${what}; the limit is ${MAX_HOSTS}`);
  }
  const labels = Object.entries(spec.labels);
  if (labels.length > MAX_LABELS)
    throw invalid("spec.labels", `${labels.length} is too many; the limit is ${MAX_LABELS}`);
  for (const text of labels.flat()) checkLine(text, "spec.labels", 253);
  if (spec.minDuration) checkedMs(spec.minDuration, "spec.minDuration");
  checkTimes(spec);
  checkScript(spec.startupScript, hosts);
}
