import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { createProjector, type Delivery, openDatabase } from "../../projections/database.js";

type Message = Delivery | "close";

/** Queries wait for a transaction to end, so one takes in only so many events. */
const TRANSACTION_EVENTS = 2_000;

const port = parentPort as MessagePort;
const db = openDatabase(workerData);
const project = createProjector(db);

port.on("message", (first: Message) => {
  const deliveries: Delivery[] = [];
  let message: Message | undefined = first;
  for (let events = 0; typeof message === "object"; ) {
    deliveries.push(message);
    events += message.events.length;
    message = events < TRANSACTION_EVENTS ? receiveMessageOnPort(port)?.message : undefined;
  }
  project(deliveries);
  const last = deliveries.at(-1);
  if (last) port.postMessage(last.end.position);
  if (message !== "close") return;
  db.close();
  port.close();
});
