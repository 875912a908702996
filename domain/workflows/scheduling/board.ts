import type { Resources } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import { takeChanges } from "../../jobs/changes.js";
import type { QueueState, ReadyHeap } from "../../jobs/state.js";
import type { State } from "../state.js";
import { Fleet } from "./fleet.js";
import type { Keeps } from "./keeps.js";
import { Contender, Line } from "./line.js";
import { type Counted, unitOf } from "./unit.js";

/** All that the scheduler decides from. */
export class Board {
  readonly line = new Line();
  /** Counts the changes, so that a contender is tried only on the nodes that opened since it was last judged. */
  clock = 0;
  /** `clock` at the last change of anything but the keeps. */
  changedAt = 0;
  /** The nodes on which more may fit than at the end of the last whole pass, with `clock` when they opened. */
  readonly opened = new Map<Node, number>();
  /** Those of the last pass. */
  keeps: Keeps | undefined;

  constructor(
    readonly state: State,
    readonly fleet = new Fleet(),
  ) {}

  get total(): Resources {
    return this.state.capacity.total;
  }

  get queues(): Iterable<QueueState> {
    return this.state.jobs.queues.values();
  }

  /** A board on paper gives its own copy of what it has changed. */
  read<Item extends Counted>(item: Item): Item {
    return item;
  }

  noteChange(opened?: Node): void {
    this.changedAt = ++this.clock;
    if (opened) this.opened.set(opened, this.clock);
  }
}

/** The board of the real state. It is only a cache: one that is built afresh decides the same. */
export class LiveBoard extends Board {
  readonly #contenders = new Map<ReadyHeap, Contender>();
  readonly #configs = new Map<QueueState, QueueState["config"]>();
  #roster = -1;
  /** `changedAt` and the minute of the last pass that found nothing to do. */
  settled = "";

  constructor(
    state: State,
    readonly classes: string,
  ) {
    super(state);
  }

  contenderOf(heap: ReadyHeap | undefined): Contender | undefined {
    return heap && this.#contenders.get(heap);
  }

  *heaps(): Generator<[ReadyHeap, Contender]> {
    yield* this.#contenders;
  }

  sync(): void {
    const { jobs, capacity } = this.state;
    this.fleet.sync(this.state, (node, opened) => this.noteChange(opened ? node : undefined));
    if (this.#roster !== capacity.roster) this.line.restand();
    this.#roster = capacity.roster;
    for (const queue of jobs.queues.values()) {
      const changes = takeChanges(queue);
      if (!changes || this.#configs.get(queue) !== queue.config) {
        this.#configs.set(queue, queue.config);
        this.#reload(queue);
      } else
        for (const change of changes)
          if ("jobs" in change) this.#readHeap(change);
          else this.line.restand({ queue, account: change });
    }
    if (this.#configs.size === jobs.queues.size) return;
    for (const queue of this.#configs.keys()) {
      if (jobs.queues.get(queue.config.name) === queue) continue;
      this.#configs.delete(queue);
      this.#reload(queue);
    }
  }

  #reload(queue: QueueState): void {
    this.noteChange();
    for (const [heap, contender] of this.#contenders) {
      if (heap.queue !== queue) continue;
      this.line.remove(contender);
      this.#contenders.delete(heap);
    }
    for (const heap of queue.heaps.values()) this.#readHeap(heap);
  }

  #readHeap(heap: ReadyHeap): void {
    const [[job], old] = [heap.jobs, this.#contenders.get(heap)];
    if (job && old?.job === job && old.priority === job.priority && old.readyMs === job.readyMs) return;
    this.noteChange();
    if (old) this.line.remove(old);
    this.#contenders.delete(heap);
    if (!job) return;
    const contender = new Contender(old?.unit ?? unitOf(this.state.jobs, job), job);
    this.#contenders.set(heap, contender);
    this.line.add(contender);
  }
}

const boards = new WeakMap<State, LiveBoard>();

/** The state's board, brought up to date. */
export function boardOf(state: State): LiveBoard {
  const classes = [...state.jobs.classes]
    .map(([name, rule]) => `${name} ${rule.priority} ${rule.preemptible}`)
    .join();
  let board = boards.get(state);
  if (board?.classes !== classes) board = new LiveBoard(state, classes);
  boards.set(state, board);
  board.sync();
  return board;
}
