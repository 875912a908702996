import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type LogEntry, LogService, TailRequestSchema } from "../../gen/muster/v1/log_service_pb.js";
import type { Connection } from "./connection.js";
import { resuming } from "./retry.js";

/** Yields the selected events in order, through outages, with no gap and no repeat. */
export async function* tailLog(
  connection: Connection,
  init: MessageInitShape<typeof TailRequestSchema>,
  signal?: AbortSignal,
): AsyncGenerator<LogEntry> {
  const client = connection.client(LogService);
  let request = create(TailRequestSchema, init);
  for await (const response of resuming(
    connection,
    (call) => client.tail(request, { signal: call }),
    signal,
  )) {
    request = { ...request, afterPosition: response.position, fromEnd: false };
    yield* response.entries;
  }
}
