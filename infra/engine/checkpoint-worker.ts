import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { Sqlite } from "../../projections/sqlite.js";

const { path, isBusy } = workerData as { path: string; isBusy: Int32Array };
const port = parentPort as MessagePort;
const db = new Sqlite(path, { fileMustExist: true });
db.pragma("synchronous = NORMAL");

port.on("message", (message: "checkpoint" | "close") => {
  if (message === "close") {
    db.close();
    port.close();
    return;
  }
  try {
    db.pragma("wal_checkpoint(PASSIVE)");
  } catch (error) {
    // A full disk may have room next time.
    if (!(error instanceof Sqlite.SqliteError)) throw error;
  }
  Atomics.store(isBusy, 0, 0);
});
