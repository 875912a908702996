// Which of a job's nodes, CPUs and GPUs a step's tasks get.
import { quoted } from "../../../domain/refusal.js";
import { type Shape, shareOf } from "./layout.js";

/** What a job has on one node, or what is left of that. */
export interface Room {
  readonly pod: number;
  readonly node: string;
  /** How many the job asked for here. */
  readonly tasks: number;
  readonly cpus: number;
  /** Indexes into the pod's GPUs. */
  readonly gpus: readonly number[];
}

/** A step's part of a room. It has no GPUs of its own unless it asked for some. */
export type Claim = Room;

export function without(rooms: readonly Room[], claims: readonly Claim[]): Room[] {
  return rooms.map((room) => {
    const here = claims.filter(({ pod }) => pod === room.pod);
    const cpus = here.reduce((left, claim) => left - claim.cpus, room.cpus);
    return { ...room, cpus, gpus: room.gpus.filter((gpu) => !here.some(({ gpus }) => gpus.includes(gpu))) };
  });
}

/** Undefined if the step does not fit in `rooms`. */
export function placeStep(shape: Shape, rooms: readonly Room[]): Claim[] | undefined {
  const { only, not, tasksPerNode, cpusPerTask = 1, gpusPerTask = 0, gpusPerNode = 0, gpus = 0 } = shape;
  const stranger = only.find((name) => !rooms.some(({ node }) => node === name));
  if (stranger) throw new Error(`--nodelist: the job has no node ${quoted(stranger)}`);
  const allowed = rooms.filter(
    ({ node }) => (only.length === 0 || only.includes(node)) && !not.includes(node),
  );
  const slotsIn = (room: Room): number =>
    Math.min(
      Math.floor(room.cpus / cpusPerTask),
      gpusPerTask ? Math.floor(room.gpus.length / gpusPerTask) : Infinity,
      tasksPerNode ?? Infinity,
    );
  const open = allowed.filter(
    (room) => slotsIn(room) > 0 && room.gpus.length >= Math.max(gpusPerNode, Math.sign(gpus)),
  );
  const spread = shape.tasks
    ? Math.min(open.length, gpus || Infinity, Math.ceil(shape.tasks / (tasksPerNode ?? 1)))
    : allowed.length;
  const count = Math.min(shape.nodes ?? (only.length || spread), shape.tasks ?? Infinity);
  if (count === 0 || open.length < count) return undefined;

  function within(chosen: readonly Room[]): Claim[] | undefined {
    const counts = chosen.map(({ tasks }) => (shape.tasks ? 0 : (tasksPerNode ?? tasks)));
    for (let left = shape.tasks ?? 0; left > 0; ) {
      const takers = [...chosen.entries()]
        .filter(([index, room]) => (counts[index] ?? 0) < slotsIn(room))
        .slice(0, left);
      if (takers.length === 0) return undefined;
      for (const [index] of takers) counts[index] = (counts[index] ?? 0) + 1;
      left -= takers.length;
    }
    const claims: Claim[] = [];
    for (const [index, room] of chosen.entries()) {
      const tasks = counts[index] ?? 0;
      const gpuCount = Math.max(gpusPerNode, gpusPerTask * tasks, shareOf(gpus, count, index));
      if (tasks > slotsIn(room) || gpuCount > room.gpus.length) return undefined;
      claims.push({ ...room, tasks, cpus: tasks * cpusPerTask, gpus: room.gpus.slice(0, gpuCount) });
    }
    return claims;
  }
  const roomiest = open.toSorted((a, b) => slotsIn(b) - slotsIn(a) || b.gpus.length - a.gpus.length);
  return within(open.slice(0, count)) ?? within(roomiest.slice(0, count).sort((a, b) => a.pod - b.pod));
}
