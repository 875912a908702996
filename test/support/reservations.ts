// Reservations on a real server, through Muster's own API.
import { existsSync, readFileSync } from "node:fs";
import { ReservationState } from "../../gen/muster/v1/reservation_pb.js";
import { ReservationService } from "../../gen/muster/v1/reservation_service_pb.js";
import { eventually, type Muster } from "./muster.js";

/** An agent that is a host of a slice. */
export function startHost(muster: Muster, node: string, accelerator: string, slice = node) {
  return muster.startAgent({ node, args: ["--accelerator", accelerator, "--slice", slice] });
}

export function untilReservation(muster: Muster, name: string, state: keyof typeof ReservationState) {
  return eventually(async () => {
    const reservation = await muster.client(ReservationService).getReservation({ name });
    if (ReservationState[reservation.state] === state) return reservation;
    throw new Error(`reservation ${name} is ${ReservationState[reservation.state]}, not ${state}`);
  });
}

/** The process ids that have been appended to a file, once there are `count` of them. */
export function pidsIn(path: string, count: number): Promise<number[]> {
  return eventually(() => {
    const pids = existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
    if (pids.length >= count) return pids.map(Number);
    throw new Error(`${path} has ${pids.length} of ${count} process ids`);
  });
}
