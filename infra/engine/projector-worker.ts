import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { createProjector, type Delivery, openDatabase } from "../../projections/database.js";
import { Sqlite } from "../../projections/sqlite.js";
import { Checkpointer } from "./checkpointer.js";
import { type Packed, unpack } from "./packing.js";

type Message = Packed | "close";

/** The position that has been projected, or why the projector cannot write for now. */
export type Report = number | { readonly stalled: string };

/** Queries wait for a transaction to end, so one takes in only so many events. */
const TRANSACTION_EVENTS = 2_000;
const RETRY_MS = 500;
/** A batch of this size means that many are calling, so more will come soon, and can share its transaction. */
const BUSY_EVENTS = { least: 8, most: 100 };
/** While they do, transactions start at least this far apart. */
const SPACING_MS = 5;

const pause = (ms: number): unknown => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const port = parentPort as MessagePort;
const report = (message: Report): void => port.postMessage(message);
const db = openDatabase(workerData);
const checkpointer = new Checkpointer(db);
let project = createProjector(db);
let lastStartMs = 0;

/** Waits out a full disk. */
function projectPatiently(deliveries: readonly Delivery[]): void {
  for (;;) {
    try {
      project(deliveries);
      return;
    } catch (error) {
      if (!(error instanceof Sqlite.SqliteError)) throw error;
      // Only a real Error keeps its fields on the way to another thread.
      if (!/^SQLITE_(FULL|IOERR)/.test(error.code))
        throw Object.assign(new Error(error.message), { code: error.code });
      report({ stalled: error.message });
      pause(RETRY_MS);
      // A projection may remember rows that were rolled back.
      project = createProjector(db);
    }
  }
}

port.on("message", (first: Message) => {
  const size = first === "close" ? 0 : first.lengths.length;
  const earlyMs = lastStartMs + SPACING_MS - performance.now();
  if (size >= BUSY_EVENTS.least && size < BUSY_EVENTS.most && earlyMs > 0) pause(earlyMs);
  lastStartMs = performance.now();
  const deliveries: Delivery[] = [];
  let message: Message | undefined = first;
  for (let events = 0; typeof message === "object"; ) {
    deliveries.push(unpack(message));
    events += message.lengths.length;
    message = events < TRANSACTION_EVENTS ? receiveMessageOnPort(port)?.message : undefined;
  }
  projectPatiently(deliveries);
  const last = deliveries.at(-1);
  if (last) report(last.end.position);
  if (message === "close") void close();
  else checkpointer.keepUp();
});

async function close(): Promise<void> {
  await checkpointer.close();
  db.close();
  port.close();
}
