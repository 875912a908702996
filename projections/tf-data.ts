import { toBinary } from "@bufbuild/protobuf";
import { timeOf } from "../domain/entry.js";
import { TfDataJobSpecSchema, TfDataLossCause, TfDataWorkerSpecSchema } from "../gen/muster/v1/tf_data_pb.js";
import { TfDataTaskState as TaskState, TfDataIterationState } from "../gen/muster/v1/tf_data_service_pb.js";
import type { Projection } from "./projection.js";

export const TASK_IS_LIVE = `state IN (${TaskState.PENDING}, ${TaskState.RUNNING})`;

/** Iterations with their progress and tasks, and workers. A count of splits is text, since it may pass 2^63. */
export const tfDataProjection: Projection = {
  schema: `
    CREATE TABLE tf_jobs (id INTEGER PRIMARY KEY, spec BLOB NOT NULL, name TEXT NOT NULL, owner TEXT NOT NULL);
    CREATE TABLE tf_iterations (
      id INTEGER PRIMARY KEY, legacy INTEGER NOT NULL, job INTEGER NOT NULL, repetition INTEGER NOT NULL,
      state INTEGER NOT NULL, reason TEXT NOT NULL, clients INTEGER NOT NULL, losses INTEGER NOT NULL,
      start_ms INTEGER NOT NULL, end_ms INTEGER
    );
    CREATE INDEX tf_running_iterations ON tf_iterations (id) WHERE end_ms IS NULL;
    CREATE TABLE tf_providers (
      iteration INTEGER NOT NULL, provider INTEGER NOT NULL, op TEXT NOT NULL, count TEXT,
      repetition INTEGER NOT NULL, position INTEGER NOT NULL, issued INTEGER NOT NULL, PRIMARY KEY (iteration, provider)
    ) WITHOUT ROWID;
    CREATE TABLE tf_tasks (
      iteration INTEGER NOT NULL, id INTEGER NOT NULL, legacy INTEGER NOT NULL, worker TEXT NOT NULL,
      state INTEGER NOT NULL, round INTEGER NOT NULL, loss INTEGER NOT NULL, splits_lost INTEGER NOT NULL,
      PRIMARY KEY (iteration, id)
    ) WITHOUT ROWID;
    CREATE INDEX tf_live_tasks ON tf_tasks (worker) WHERE ${TASK_IS_LIVE};
    CREATE TABLE tf_workers (
      address TEXT NOT NULL, legacy INTEGER NOT NULL, spec BLOB NOT NULL, dropped INTEGER NOT NULL,
      change_ms INTEGER NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (address, legacy)
    );`,

  prepare(db) {
    const task = (change: string) =>
      db.prepare(`UPDATE tf_tasks SET ${change} WHERE iteration = ? AND id = ?`);
    const addJob = db.prepare("INSERT OR REPLACE INTO tf_jobs VALUES (?, ?, ?, ?)");
    const start = db.prepare(
      "INSERT OR REPLACE INTO tf_iterations VALUES (?, ?, ?, ?, ?, '', 0, 0, ?, NULL)",
    );
    const conclude = db.prepare(
      `UPDATE tf_iterations SET state = ?, reason = ? WHERE id = ? AND state = ${TfDataIterationState.RUNNING}`,
    );
    const end = db.prepare("UPDATE tf_iterations SET end_ms = ? WHERE id = ?");
    const countClients = db.prepare("UPDATE tf_iterations SET clients = clients + ? WHERE id = ?");
    const countLoss = db.prepare("UPDATE tf_iterations SET losses = losses + 1 WHERE id = ?");
    const addProvider = db.prepare("INSERT OR REPLACE INTO tf_providers VALUES (?, ?, ?, ?, 0, 0, 0)");
    const issue = db.prepare(
      "UPDATE tf_providers SET repetition = ?, position = ?, issued = issued + ? WHERE iteration = ? AND provider = ?",
    );
    const addTask = db.prepare("INSERT OR REPLACE INTO tf_tasks VALUES (?, ?, ?, ?, ?, 0, 0, 0)");
    const admit = task(`state = ${TaskState.RUNNING}, round = ?`);
    const setState = task("state = ?");
    const noteLoss = task("loss = ?, splits_lost = max(splits_lost, ?)");
    const stopTasks = db.prepare(
      `UPDATE tf_tasks SET state = ${TaskState.STOPPED} WHERE iteration = ? AND ${TASK_IS_LIVE}`,
    );
    const putWorker = db.prepare("INSERT OR REPLACE INTO tf_workers VALUES (?, ?, ?, 0, ?, ?)");
    const dropWorker = db.prepare(
      "UPDATE tf_workers SET dropped = 1, change_ms = ? WHERE address = ? AND legacy = ?",
    );

    return ({ event }) => {
      if (event.area.case !== "tfData") return;
      const [legacy, owner] = [Number(event.area.value.legacy), event.area.value.owner];
      const { case: name, value } = event.area.value.kind;
      switch (name) {
        case "tfDataSplitIssued":
          issue.run(value.repetition, value.index + 1n, 1, value.iterationId, value.provider);
          break;
        case "tfDataSplitsIssued": {
          const { repetition, index, count, iterationId, provider } = value;
          if (!value.again) issue.run(repetition, index + BigInt(count), count, iterationId, provider);
          break;
        }
        case "tfDataIterationFailed":
          conclude.run(TfDataIterationState.FAILED, value.reason, value.iterationId);
          break;
        case "tfDataJobCreated":
          if (value.spec)
            addJob.run(value.jobId, toBinary(TfDataJobSpecSchema, value.spec), value.spec.name, owner);
          break;
        case "tfDataIterationStarted":
          start.run(
            value.iterationId,
            legacy,
            value.jobId,
            value.repetition,
            TfDataIterationState.RUNNING,
            timeOf(event),
          );
          for (const [index, { op, count }] of value.sources.entries()) {
            addProvider.run(value.iterationId, index, op, count?.toString() ?? null);
          }
          break;
        case "tfDataIterationEnded": {
          const state = value.abandoned ? TfDataIterationState.ABANDONED : TfDataIterationState.FINISHED;
          conclude.run(state, value.reason, value.iterationId);
          end.run(timeOf(event), value.iterationId);
          stopTasks.run(value.iterationId);
          break;
        }
        case "tfDataClientJoined":
        case "tfDataClientReleased":
          countClients.run(name === "tfDataClientJoined" ? 1 : -1, value.iterationId);
          break;
        case "tfDataTaskCreated": {
          const state = value.pending ? TaskState.PENDING : TaskState.RUNNING;
          addTask.run(value.iterationId, value.taskId, legacy, value.workerAddress, state);
          break;
        }
        case "tfDataTaskAdmitted":
          admit.run(value.round, value.iterationId, value.taskId);
          break;
        case "tfDataTaskCompleted":
          setState.run(TaskState.COMPLETED, value.iterationId, value.taskId);
          break;
        case "tfDataTaskLost":
          countLoss.run(value.iterationId);
          noteLoss.run(value.cause, Number(value.splitsLost), value.iterationId, value.taskId);
          if (value.cause !== TfDataLossCause.RESTARTED)
            setState.run(TaskState.LOST, value.iterationId, value.taskId);
          break;
        case "tfDataWorkerJoined":
          if (!value.worker) break;
          putWorker.run(
            value.worker.address,
            legacy,
            toBinary(TfDataWorkerSpecSchema, value.worker),
            timeOf(event),
            owner,
          );
          break;
        case "tfDataWorkerDropped":
          dropWorker.run(timeOf(event), value.address, legacy);
          break;
      }
    };
  },
};
