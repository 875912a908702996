import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import type { Moment } from "../../gen/muster/v1/moment_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { msOf } from "../../infra/support/time.js";

/** The time up to which what still goes on is timed: the moment's, or else the server's, which may be in the past. */
export async function clockOf(connection: Connection, at?: Moment): Promise<number> {
  if (at?.at.case === "time") return msOf(at.at.value);
  const found = await retrying(connection, () => connection.client(LogService).locateMoment({ at }));
  const time = at ? found.time : found.serverTime;
  return time ? msOf(time) : 0;
}
