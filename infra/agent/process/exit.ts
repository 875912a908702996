import { quoted } from "../../../domain/refusal.js";
import { build } from "../../../domain/wire/build.js";
import { Cause, type PodExit, PodExitSchema } from "../../../gen/muster/v1/run_pb.js";
import { describeExit, KILLED, signalOf } from "../exit-codes.js";
import { explainImageRefusal } from "../images/shell.js";
import type { Status } from "../supervisor/status.js";
import { lackOfRoom } from "./health.js";
import { Output } from "./output.js";
import type { PodRecord, StepSummary } from "./record.js";

const VANISHED =
  "its processes vanished with no exit code, as they do when the machine restarts or their supervisor is killed";

export function explainRefusal(refusal: string, { program, dir, image }: StepSummary): string {
  const ofImage = image && explainImageRefusal(refusal, image);
  if (ofImage) return ofImage;
  const [, interpreter] = /^no-interpreter ?(.*)$/s.exec(refusal) ?? [];
  if (interpreter !== undefined)
    return `the script's #! line names an interpreter that is not on this node:${interpreter && ` ${quoted(interpreter)}`}`;
  if (refusal === "no-directory") return `the working directory ${quoted(dir)} does not exist on this node`;
  if (refusal === "closed-directory") return `the working directory ${quoted(dir)} cannot be entered`;
  if (refusal === "not-executable") return `the program ${quoted(program)} is not an executable file`;
  return `the program ${quoted(program)} was not found ${program.includes("/") ? "on this node" : "in the job's PATH"}`;
}

function exitOf({ steps, pid: wrapper }: PodRecord, status: Status): PodExit {
  const { stop, warned, refusals } = status;
  if (!status.ended && !stop) return build(PodExitSchema, { cause: Cause.LOST, message: VANISHED });
  const exitCodes = new Map(status.exitCodes);
  // A wrapper of 0.1.0 is killed along with its containers.
  for (const index of wrapper ? status.began : []) if (!exitCodes.has(index)) exitCodes.set(index, KILLED);
  const containers = [...exitCodes]
    .filter(([index]) => !refusals.has(index))
    .map(([index, exitCode]) => ({ name: steps[index]?.name ?? "", exitCode, signal: signalOf(exitCode) }));
  const failed = containers.find(({ exitCode }) => exitCode !== 0);
  const exit = (cause: Cause, message: string, exitCode: number | undefined): PodExit =>
    build(PodExitSchema, { cause, message, exitCode, containers, warned });

  for (const [index, step] of steps.entries()) {
    const refusal = refusals.get(index);
    if (refusal) return exit(Cause.CANNOT_START, explainRefusal(refusal, step), failed?.exitCode);
  }
  if (stop && stop.cause !== Cause.EXIT_CODE)
    return exit(stop.cause, stop.message, (failed ?? containers[0])?.exitCode);
  if (failed) {
    return exit(Cause.EXIT_CODE, describeExit(failed.name, failed.exitCode, steps.length), failed.exitCode);
  }
  if (containers.length < steps.length)
    return exit(Cause.LOST, "it ended before all its containers had run", undefined);
  return exit(Cause.UNSPECIFIED, "", 0);
}

/** The result of the pod in `dir`, which has no process left. */
export function concluded(dir: string, record: PodRecord, status: Status): PodExit {
  const exit = exitOf(record, status);
  Object.assign(exit, { lateMs: status.lateMs, ranMs: status.ranMs });
  exit.peakMemoryBytes = BigInt(status.peakBytes || 0);
  if (exit.cause === Cause.UNSPECIFIED) return exit;
  // The disk under a directory that the node gave the pod is the node's affair.
  const givenDir =
    record.scratch?.path ?? (record.steps.some((step) => step.dir.startsWith(dir)) ? dir : undefined);
  const lack = exit.cause === Cause.EXIT_CODE && givenDir && lackOfRoom(givenDir);
  if (lack) Object.assign(exit, { cause: Cause.NODE_FAULT, message: `${exit.message}, and ${lack}` });
  try {
    // What a terminal showed stays out of the log.
    if (record.segmentBytes > 0 && !record.assignment.pod?.interactive?.terminal)
      exit.outputTail = Output.reopen(dir, record.segmentBytes).tail();
  } catch {
    // The exit matters more than its last lines.
  }
  return exit;
}
