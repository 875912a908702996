import { once } from "node:events";
import { type MessagePort, parentPort } from "node:worker_threads";
import { timed } from "../harness/figures.js";
import { Grpc } from "../harness/grpc.js";

export interface Errand {
  readonly url: string;
  readonly token: string;
  /** Made in turn. */
  readonly calls: readonly { readonly path: string; readonly request: Uint8Array }[];
  /** Says when the calls have begun, is told when to stop, and then says how long each took. */
  readonly port: MessagePort;
}

const CALL_INTERVAL_MS = 20;

parentPort?.on("message", async ({ url, token, calls, port }: Errand) => {
  const grpc = new Grpc(url, token);
  const waits: Promise<number>[] = [];
  function start(): void {
    const { path, request } = calls[waits.length % calls.length];
    // A failed call counts as one that never ends.
    waits.push(timed(() => grpc.send(path, request)).catch(() => Number.POSITIVE_INFINITY));
  }
  start();
  const timer = setInterval(start, CALL_INTERVAL_MS);
  port.postMessage("begun");
  await once(port, "message");
  clearInterval(timer);
  port.postMessage(await Promise.all(waits));
  grpc.close();
});
