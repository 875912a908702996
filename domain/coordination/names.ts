import {
  BarrierKind,
  type BarrierRound,
  type CoordinatorConfig,
} from "../../gen/muster/v1/coordination_pb.js";
import { quoted } from "../refusal.js";

export type Round = Pick<BarrierRound, "kind" | "name" | "counter" | "generation">;

export const UNKNOWN_TASK = -1;
const MAX_NAMED = 8;

export function indexOf({ coordinatedJobList }: CoordinatorConfig, job: string, id: number): number {
  let first = 0;
  for (const { name, numTasks } of coordinatedJobList) {
    if (name === job) return id >= 0 && id < numTasks ? first + id : UNKNOWN_TASK;
    first += numTasks;
  }
  return UNKNOWN_TASK;
}

export function taskAt(
  { coordinatedJobList }: CoordinatorConfig,
  index: number,
): { job: string; id: number } {
  let id = index;
  for (const { name, numTasks } of coordinatedJobList) {
    if (id < numTasks) return { job: name, id };
    id -= numTasks;
  }
  return { job: "", id: index };
}

/** The indexes of a job's tasks. */
export function tasksOf(config: CoordinatorConfig, job: string): number[] {
  const first = indexOf(config, job, 0);
  const length = config.coordinatedJobList.find(({ name }) => name === job)?.numTasks ?? 0;
  return Array.from({ length }, (_, id) => first + id);
}

/** As people know it. */
export function taskName(config: CoordinatorConfig, index: number): string {
  const { job, id } = taskAt(config, index);
  return config.coordinatedJobList.length === 1 ? `rank ${id}` : `${job}:${id}`;
}

function some(tasks: readonly number[], name: (index: number) => string): string {
  const more = tasks.length > MAX_NAMED ? ` and ${tasks.length - MAX_NAMED} more` : "";
  return tasks.slice(0, MAX_NAMED).map(name).join(", ") + more;
}

export function taskNames(config: CoordinatorConfig, tasks: readonly number[]): string {
  if (tasks.length > 1 && config.coordinatedJobList.length === 1) return `ranks ${some(tasks, String)}`;
  return some(tasks, (index) => taskName(config, index));
}

/** As TensorFlow and JAX write them in errors. */
export function wireNames(config: CoordinatorConfig, tasks: readonly number[]): string {
  return some(tasks, (index) => {
    const { job, id } = taskAt(config, index);
    return `/job:${job}/replica:0/task:${id}`;
  });
}

export function titleOf({ kind, name, counter }: Round): string {
  switch (kind) {
    case BarrierKind.REGISTER:
      return "the register barrier";
    case BarrierKind.SHUTDOWN:
      return "the shutdown barrier";
    case BarrierKind.DEVICES:
      return "WaitForAllTasks";
    case BarrierKind.ALIVE:
      return "GetAliveTasks";
    default:
      return `barrier ${quoted(name)}${counter > 0n ? ` (round ${counter})` : ""}`;
  }
}

/** A barrier has at most one open round. */
export function barrierKey({ kind, name }: Pick<Round, "kind" | "name">): string {
  return `${kind}/${name}`;
}

export function roundKey(round: Round): string {
  return `${round.generation}/${round.counter}/${barrierKey(round)}`;
}
