import { toBinary } from "@bufbuild/protobuf";
import type { Database } from "better-sqlite3";
import { taskCountOf } from "../domain/coordination/config.js";
import type { Kind } from "../domain/coordination/events.js";
import { roundKey } from "../domain/coordination/names.js";
import { timeOf } from "../domain/entry.js";
import {
  type BarrierEnded,
  BarrierKind,
  BlameSchema,
  CoordinatorState,
  Departure,
  type ErrorPropagated,
  type TaskCameLate,
  Trouble,
} from "../gen/muster/v1/coordination_pb.js";
import { TaskState } from "../gen/muster/v1/coordinator_service_pb.js";
import type { Projection } from "./projection.js";

const KEPT_FAILED_ROUNDS = 20;
/** The few events that a job's own history shows. */
const ABOUT_THE_JOB = ["coordinatorCreated", "tasksFailed", "errorPropagated", "coordinatorEnded"];

/** The parameters that every statement may use. */
interface At {
  /** The coordinator's row. */
  readonly c: number;
  readonly position: number;
  readonly ms: number;
}

const TASK = "WHERE coordinator = :c AND task = :task";
const ROUND = "WHERE coordinator = :c AND round = :round";
const HEARD = "heard_ms = max(coalesce(heard_ms, 0), :ms)";
const SQL = {
  addTask: `INSERT INTO coordinator_tasks VALUES (:c, :task, ${TaskState.UNREGISTERED}, '0', 0, NULL, 0, '')`,
  register: `UPDATE coordinator_tasks SET state = :state, incarnation = :incarnation, registrations = registrations + 1,
    trouble = 0, message = '', ${HEARD} ${TASK}`,
  hear: `UPDATE coordinator_tasks SET ${HEARD} ${TASK}`,
  setState: `UPDATE coordinator_tasks SET state = :state ${TASK}`,
  // What fails after the coordinator's first error fails because of it.
  fail: `UPDATE coordinator_tasks SET state = ${TaskState.FAILED}, message = :message,
    trouble = iif((SELECT fail_ms FROM coordinators WHERE coordinator = :c) IS NULL, :trouble, 0) ${TASK}`,
  blame: `UPDATE coordinator_tasks SET trouble = :trouble, message = :message ${TASK}`,
  absolve: `UPDATE coordinator_tasks SET trouble = 0 WHERE coordinator = :c`,
  failAll: `UPDATE coordinator_tasks SET state = ${TaskState.FAILED} WHERE coordinator = :c AND state != ${TaskState.LEFT}`,
  clear: `UPDATE coordinator_tasks SET state = ${TaskState.UNREGISTERED}, registrations = 0 WHERE coordinator = :c`,
  moveArrived: `UPDATE coordinator_tasks SET state = :state WHERE coordinator = :c
    AND task IN (SELECT task FROM coordinator_arrivals ${ROUND})`,
  open: "INSERT INTO coordinator_rounds VALUES (:c, :round, :position, NULL)",
  arrive: "INSERT OR IGNORE INTO coordinator_arrivals VALUES (:c, :round, :task, :position)",
  arriveLate: `INSERT OR IGNORE INTO coordinator_arrivals SELECT :c, :round, :task, :position FROM coordinator_rounds ${ROUND}`,
  withdraw: `DELETE FROM coordinator_arrivals ${TASK}
    AND round IN (SELECT round FROM coordinator_rounds WHERE coordinator = :c AND ended IS NULL)`,
  keepRound: `UPDATE coordinator_rounds SET ended = :position ${ROUND}`,
  dropRound: `DELETE FROM coordinator_rounds ${ROUND}`,
  dropOldRounds: `DELETE FROM coordinator_rounds WHERE coordinator = :c AND ended <= (SELECT ended FROM coordinator_rounds
    WHERE coordinator = :c ORDER BY ended DESC LIMIT 1 OFFSET ${KEPT_FAILED_ROUNDS})`,
  run: `UPDATE coordinators SET state = ${CoordinatorState.RUNNING}, fail_ms = NULL, blame = NULL WHERE coordinator = :c
    AND (state = ${CoordinatorState.WAITING} OR (job_id IS NULL AND fail_ms IS NOT NULL AND NOT EXISTS
      (SELECT 1 FROM coordinator_tasks WHERE coordinator = :c AND state = ${TaskState.FAILED})))`,
  propagate: "UPDATE coordinators SET state = :state, fail_ms = :ms, blame = :blame WHERE coordinator = :c",
  end: "UPDATE coordinators SET state = :state, end_ms = :ms WHERE coordinator = :c",
};

class Projector {
  readonly #run: (name: keyof typeof SQL, at: At, values?: object) => void;

  constructor(db: Database) {
    const statements = new Map(Object.entries(SQL).map(([name, sql]) => [name, db.prepare(sql)]));
    this.#run = (name, at, values) =>
      void statements.get(name)?.run(Object.assign({ c: at.c, position: at.position, ms: at.ms }, values));
  }

  project(at: At, kind: Kind): void {
    const run = this.#run;
    switch (kind.case) {
      case "coordinatorCreated":
        for (let task = kind.value.config ? taskCountOf(kind.value.config) : 0; task-- > 0; )
          run("addTask", at, { task });
        break;
      case "coordinatorCleared":
        run("clear", at);
        break;
      case "coordinatorEnded":
        run("end", at, { state: kind.value.state });
        break;
      case "taskRegistered": {
        const { task, round, incarnation } = kind.value;
        const state = round ? TaskState.REGISTERING : TaskState.CONNECTED;
        run("register", at, { task, state, incarnation: String(incarnation) });
        if (round) run("arrive", at, { task, round: roundKey(round) });
        else this.#replace(at, task);
        break;
      }
      case "taskLeft": {
        const { task, departure } = kind.value;
        run("setState", at, {
          task,
          state: departure === Departure.RESET ? TaskState.UNREGISTERED : TaskState.LEFT,
        });
        if (departure === Departure.RESET) this.#replace(at, task);
        else run("withdraw", at, { task });
        break;
      }
      case "tasksFailed": {
        const { tasks = [], trouble, message } = kind.value.blame ?? {};
        for (const task of tasks) {
          run("fail", at, { task, trouble, message });
          run("withdraw", at, { task });
        }
        break;
      }
      case "tasksHeard":
        for (const { task, heardMsAgo } of kind.value.hearings) {
          if (heardMsAgo !== undefined) run("hear", at, { task, ms: at.ms - heardMsAgo });
        }
        break;
      case "errorPropagated":
        this.#propagate(at, kind.value);
        break;
      case "barrierOpened":
        if (kind.value.round) run("open", at, { round: roundKey(kind.value.round) });
        break;
      case "taskArrived":
        if (kind.value.round) run("arrive", at, { task: kind.value.task, round: roundKey(kind.value.round) });
        break;
      case "taskCameLate":
        this.#comeLate(at, kind.value);
        break;
      case "barrierEnded":
        this.#endRound(at, kind.value);
        break;
    }
  }

  #replace(at: At, task: number): void {
    this.#run("withdraw", at, { task });
    this.#run("run", at);
  }

  #comeLate(at: At, { task, round }: TaskCameLate): void {
    this.#run("hear", at, { task });
    if (round) this.#run("arriveLate", at, { task, round: roundKey(round) });
    else
      this.#run("blame", at, {
        task,
        trouble: Trouble.LATE,
        message: "it came after registration had failed",
      });
  }

  #propagate(at: At, { blame, failsAll }: ErrorPropagated): void {
    if (!blame) return;
    const { tasks, trouble, message } = blame;
    const state = trouble === Trouble.STOPPED ? CoordinatorState.STOPPED : CoordinatorState.FAILED;
    this.#run("propagate", at, { state, blame: toBinary(BlameSchema, blame) });
    if ([Trouble.RAISED, Trouble.LATE, Trouble.DIVERGED].includes(trouble)) this.#run("absolve", at);
    for (const task of tasks) this.#run("blame", at, { task, trouble, message });
    if (failsAll) this.#run("failAll", at);
  }

  #endRound(at: At, { round: ended, error }: BarrierEnded): void {
    if (!ended) return;
    const round = roundKey(ended);
    if (error) {
      if (ended.kind === BarrierKind.REGISTER)
        this.#run("moveArrived", at, { round, state: TaskState.FAILED });
      this.#run("keepRound", at, { round });
      this.#run("dropOldRounds", at);
      return;
    }
    if (ended.kind === BarrierKind.SHUTDOWN) this.#run("moveArrived", at, { round, state: TaskState.LEFT });
    if (ended.kind === BarrierKind.REGISTER) {
      this.#run("moveArrived", at, { round, state: TaskState.CONNECTED });
      this.#run("run", at);
    }
    this.#run("dropRound", at, { round });
  }
}

interface Row {
  readonly c: number;
  readonly job: number | null;
  readonly queue: string | null;
}

/** `coordinator`, `opened` and `ended` are the positions of events, which hold the rest. Rounds that pass are dropped. */
export const coordinatorsProjection: Projection = {
  schema: `
    CREATE TABLE coordinators (
      coordinator INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, job_id TEXT, queue TEXT,
      state INTEGER NOT NULL, fail_ms INTEGER, end_ms INTEGER, blame BLOB
    );
    CREATE INDEX coordinators_by_job ON coordinators (job_id);
    CREATE INDEX coordinators_live ON coordinators (coordinator) WHERE end_ms IS NULL;
    CREATE TABLE coordinator_tasks (
      coordinator INTEGER, task INTEGER, state INTEGER NOT NULL, incarnation TEXT NOT NULL, registrations INTEGER NOT NULL,
      heard_ms INTEGER, trouble INTEGER NOT NULL, message TEXT NOT NULL, PRIMARY KEY (coordinator, task)
    ) WITHOUT ROWID;
    CREATE TABLE coordinator_rounds (
      coordinator INTEGER, round TEXT, opened INTEGER NOT NULL, ended INTEGER, PRIMARY KEY (coordinator, round)
    ) WITHOUT ROWID;
    CREATE TABLE coordinator_arrivals (
      coordinator INTEGER, round TEXT, task INTEGER, position INTEGER NOT NULL, PRIMARY KEY (coordinator, round, task)
    ) WITHOUT ROWID;
    CREATE TRIGGER coordinator_round_dropped AFTER DELETE ON coordinator_rounds BEGIN
      DELETE FROM coordinator_arrivals WHERE coordinator = old.coordinator AND round = old.round;
    END;`,

  prepare(db) {
    const projector = new Projector(db);
    const add = db.prepare(
      `INSERT INTO coordinators VALUES (?, ?, ?, ?, ?, ${CoordinatorState.WAITING}, NULL, NULL, NULL)`,
    );
    const find = db.prepare<[string], Row>(
      `SELECT coordinator AS c, queue, (SELECT job FROM jobs WHERE jobs.id = job_id) AS job
       FROM coordinators WHERE id = ?`,
    );
    return ({ position, event }, tags) => {
      if (event.area.case !== "coordination") return;
      const { coordinatorId: id, kind } = event.area.value;
      if (kind.case === "coordinatorCreated") {
        add.run(position, id, kind.value.owner, kind.value.run?.jobId ?? null, kind.value.run?.queue ?? null);
      }
      const row = find.get(id);
      if (!row) return;
      tags.queue = row.queue;
      if (ABOUT_THE_JOB.includes(kind.case ?? "")) tags.job = row.job;
      projector.project({ c: row.c, position, ms: timeOf(event) }, kind);
    };
  },
};
