import { create } from "@bufbuild/protobuf";
import { explainMissing, MAX_COMPARED } from "../../domain/coordination/blame.js";
import { taskName, titleOf } from "../../domain/coordination/names.js";
import { BarrierKind, type CoordinatorConfig, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  type CoordinatorBarrier,
  CoordinatorBarrierSchema,
  type CoordinatorTask,
  CoordinatorTaskSchema,
  TaskState,
} from "../../gen/muster/v1/coordinator_service_pb.js";
import type { Views } from "../views.js";
import { type CoordinatorRow, outlineOf, timeOrNone } from "./coordinators.js";
import { eventAt } from "./events.js";

interface TaskRow extends Pick<CoordinatorTask, "state" | "registrations" | "trouble" | "message"> {
  readonly incarnation: string;
  readonly heardMs: number | null;
}

interface RoundRow {
  readonly round: string;
  readonly opened: number;
  readonly ended: number | null;
}

function coordinationAt(views: Views, position: number | null) {
  const event = position === null ? undefined : eventAt(views, position);
  return { time: event?.time, kind: event?.area.case === "coordination" ? event.area.value.kind : undefined };
}

function isAwaited(kind: BarrierKind, task: CoordinatorTask | undefined): boolean {
  if (kind === BarrierKind.ALIVE) return task?.state === TaskState.CONNECTED;
  return kind !== BarrierKind.SHUTDOWN || task?.state !== TaskState.LEFT;
}

function readRound(views: Views, coordinator: number, row: RoundRow, tasks: readonly CoordinatorTask[]) {
  const [opened, ended] = [coordinationAt(views, row.opened), coordinationAt(views, row.ended)];
  const { round, members = [] } = opened.kind?.case === "barrierOpened" ? opened.kind.value : {};
  if (!round) return [];
  const end = ended.kind?.case === "barrierEnded" ? ended.kind.value : undefined;
  const arrivals = views.all<{ task: number; position: number }>(
    "SELECT task, position FROM coordinator_arrivals WHERE coordinator = ? AND round = ? ORDER BY position",
    coordinator,
    row.round,
  );
  const came = (late: boolean): number[] =>
    arrivals
      .filter(({ position }) => late === (row.ended !== null && position > row.ended))
      .map(({ task }) => task);
  const here = new Set(came(false));
  const awaited = (members.length > 0 ? members : [...tasks.keys()]).filter((task) =>
    isAwaited(round.kind, tasks[task]),
  );
  return create(CoordinatorBarrierSchema, {
    ...{ round, title: titleOf(round), openTime: opened.time, endTime: ended.time },
    ...{ error: end?.error, blames: end?.blames, arrived: [...here], cameLate: came(true) },
    missing: end?.missing ?? awaited.filter((task) => !here.has(task)),
  });
}

function explainOpen(config: CoordinatorConfig, tasks: CoordinatorTask[], open: CoordinatorBarrier[]): void {
  const leaving = new Set(open.find(({ round }) => round?.kind === BarrierKind.SHUTDOWN)?.arrived);
  const hasRegistered = (task: number): boolean => (tasks[task]?.registrations ?? 0) > 0;
  const compared = open
    .slice(0, MAX_COMPARED)
    .flatMap(({ round, arrived, missing }) => (round ? { round, arrived, missing } : []));
  for (const barrier of open) {
    const { round, arrived, missing, title } = barrier;
    for (const task of arrived) tasks[task]?.waitingAt.push(title);
    if (!round) continue;
    const isShuttingDown = (task: number): boolean => leaving.has(task);
    barrier.blames = explainMissing({
      config,
      round,
      arrived,
      missing,
      open: compared,
      hasRegistered,
      isShuttingDown,
      isOpen: true,
    });
  }
}

/** A task with no failure of its own may still be the one that the others waited for. */
function markStragglers({ tasks, barriers, blame, endTime }: Coordinator): void {
  const isOver = blame !== undefined || endTime !== undefined;
  const telling = barriers.filter((barrier) => isOver || !barrier.endTime);
  for (const { trouble, tasks: blamed, message } of telling.flatMap(({ blames }) => blames)) {
    // Ranks that the first failure sent to the shutdown barrier are not to blame for it.
    if (
      trouble === Trouble.RAISED &&
      (blame?.trouble === Trouble.LATE || blame?.trouble === Trouble.DIVERGED)
    )
      continue;
    for (const task of blamed.map((index) => tasks[index])) {
      if (task?.trouble === Trouble.UNSPECIFIED || task?.trouble === Trouble.STOPPED) {
        Object.assign(task, { trouble, message });
      }
    }
  }
}

/** `lastHeard` is the writer's memory, which knows more than the log. */
export function readCoordinator(
  views: Views,
  row: CoordinatorRow,
  lastHeard?: ReadonlyMap<number, number>,
): Coordinator {
  const coordinator = outlineOf(views, row);
  const { config } = coordinator;
  if (!config) return coordinator;
  const taskRows = views.all<TaskRow>(
    `SELECT state, incarnation, registrations, heard_ms AS heardMs, trouble, message FROM coordinator_tasks
     WHERE coordinator = ? ORDER BY task`,
    row.coordinator,
  );
  coordinator.tasks = taskRows.map(({ heardMs, incarnation, ...task }, index) =>
    create(CoordinatorTaskSchema, {
      ...task,
      name: taskName(config, index),
      incarnation: BigInt(incarnation),
      lastHeardTime: timeOrNone(Math.max(heardMs ?? 0, lastHeard?.get(index) ?? 0)),
    }),
  );
  coordinator.barriers = views
    .all<RoundRow>(
      "SELECT round, opened, ended FROM coordinator_rounds WHERE coordinator = ? ORDER BY opened",
      row.coordinator,
    )
    .flatMap((round) => readRound(views, row.coordinator, round, coordinator.tasks));
  explainOpen(
    config,
    coordinator.tasks,
    coordinator.barriers.filter(({ endTime }) => !endTime),
  );
  markStragglers(coordinator);
  return coordinator;
}
