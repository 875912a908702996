import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { quoted } from "../../../domain/refusal.js";
import { Cause, type PodExit, PodExitSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Stop } from "../executor.js";
import { describeExit, KILLED, signalOf } from "../exit-codes.js";
import { readIfThere } from "../files.js";
import type { StepSummary } from "./record.js";

/** What the wrapper has written down. Steps go by their index. */
export interface Status {
  readonly began: number[];
  /** In the order in which they exited. */
  readonly exitCodes: Map<number, number>;
  readonly refusals: Map<number, string>;
  /** No container is running or will. */
  ended: boolean;
  /** All the output is on disk. */
  drained: boolean;
}

export function readStatus(dir: string): Status {
  const status: Status = {
    began: [],
    exitCodes: new Map(),
    refusals: new Map(),
    ended: false,
    drained: false,
  };
  // A line counts once its newline is there.
  for (const line of (readIfThere(join(dir, "status")) ?? "").split("\n").slice(0, -1)) {
    const [word, index, detail = ""] = line.split(" ");
    if (word === "began") status.began.push(Number(index));
    else if (word === "exited") status.exitCodes.set(Number(index), Number(detail));
    else if (word === "refused") status.refusals.set(Number(index), detail);
    else if (word === "ended" || word === "drained") status[word] = true;
  }
  return status;
}

function explainRefusal(refusal: string, { program, dir }: StepSummary): string {
  if (refusal === "no-directory") return `the working directory ${quoted(dir)} does not exist on this node`;
  if (refusal === "closed-directory") return `the working directory ${quoted(dir)} cannot be entered`;
  if (refusal === "not-executable") return `the program ${quoted(program)} is not an executable file`;
  return `the program ${quoted(program)} was not found ${program.includes("/") ? "on this node" : "in the job's PATH"}`;
}

export interface Ending {
  readonly status: Status;
  readonly steps: readonly StepSummary[];
  readonly stop: Stop | undefined;
  /** Whether the agent saw the wrapper die, as opposed to finding it gone. */
  readonly witnessed: boolean;
}

/** The result of a pod that has no process left. */
export function exitOf({ status, steps, stop, witnessed }: Ending): PodExit {
  const exitCodes = new Map(status.exitCodes);
  if (!status.ended && !stop && !witnessed) {
    const message = "its processes vanished with no exit code, as they do when the machine restarts";
    return create(PodExitSchema, { cause: Cause.LOST, message });
  }
  for (const index of status.began) if (!exitCodes.has(index)) exitCodes.set(index, KILLED);
  const containers = [...exitCodes]
    .filter(([index]) => !status.refusals.has(index))
    .map(([index, exitCode]) => ({ name: steps[index]?.name ?? "", exitCode, signal: signalOf(exitCode) }));
  const failed = containers.find(({ exitCode }) => exitCode !== 0);
  const exit = (cause: Cause, message: string, exitCode: number | undefined): PodExit =>
    create(PodExitSchema, { cause, message, exitCode, containers });

  for (const [index, step] of steps.entries()) {
    const refusal = status.refusals.get(index);
    if (refusal) return exit(Cause.CANNOT_START, explainRefusal(refusal, step), failed?.exitCode);
  }
  if (stop) return exit(stop.cause, stop.message, (failed ?? containers[0])?.exitCode);
  if (failed) {
    return exit(Cause.EXIT_CODE, describeExit(failed.name, failed.exitCode, steps.length), failed.exitCode);
  }
  if (containers.length < steps.length) {
    return exit(
      Cause.LOST,
      "it ended before all its containers had run, or the node's disk is full",
      undefined,
    );
  }
  return exit(Cause.UNSPECIFIED, "", 0);
}
