// The reasons for which a supervisor stops a pod by itself. It loads no protobuf code, so as to stay small:
// the compiler checks each number against the enum.
import type { Cause } from "../../../gen/muster/v1/run_pb.js";
import type { Stop } from "../executor.js";

const EXIT_CODE: Cause.EXIT_CODE = 1;
const OUT_OF_MEMORY: Cause.OUT_OF_MEMORY = 2;
const DEADLINE: Cause.DEADLINE = 3;
const CANCELLED: Cause.CANCELLED = 7;
const EVICTED: Cause.EVICTED = 10;
const NODE_FAULT: Cause.NODE_FAULT = 11;
const OUTPUT_LOST: Cause.OUTPUT_LOST = 12;

const gently = (cause: Cause, message: string): Stop => ({ cause, message, immediately: false });

export const SHUTDOWN = gently(EVICTED, "it was interrupted, since its node was shutting down");
export const ORPHANED = nodeFault("its supervisor was killed, so its exit code and further output were lost");
export const WIPED = nodeFault("its directory on the node was deleted");
/** The agent words this one, from the container's exit code. */
export const SIBLING_FAILED = gently(EXIT_CODE, "");

export function nodeFault(message: string): Stop {
  return gently(NODE_FAULT, message);
}

export function outOfMemory(message: string): Stop {
  return { cause: OUT_OF_MEMORY, message, immediately: true };
}

export function pastDeadline(seconds: number): Stop {
  return gently(DEADLINE, `ran past its deadline of ${seconds} s`);
}

export function abandoned(ms: number): Stop {
  const time = ms % 60_000 === 0 ? `${ms / 60_000} min` : `${ms / 1000} s`;
  return gently(CANCELLED, `nobody was attached to it for ${time}`);
}

export function outputLost(path: string, reason: string): Stop {
  return gently(OUTPUT_LOST, `its output could not be written to ${JSON.stringify(path)}: ${reason}`);
}
