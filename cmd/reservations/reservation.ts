import { randomUUID } from "node:crypto";
import { Command } from "@commander-js/extra-typings";
import {
  type ReservationOperation,
  ReservationOperationSchema,
  ReservationSchema,
} from "../../gen/muster/v1/reservation_pb.js";
import {
  ListReservationsResponseSchema,
  ReservationService,
} from "../../gen/muster/v1/reservation_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { type ClientOptions, clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { atOption } from "../support/options/moment.js";
import { parseName } from "../support/options/parsers.js";
import { note, printJson, show } from "../support/output/print.js";
import { explainReservation, untilDone } from "./calls.js";
import { createCommand } from "./create.js";
import { reservationDetails, reservationTable } from "./describe.js";

function onReservation(verb: string, description: string) {
  return clientCommand(verb)
    .description(description)
    .argument("<name>", "the reservation: NAME, or PROJECT/CLUSTER/NAME", parseName);
}

async function carryOut(
  connection: Connection,
  options: ClientOptions & { detach?: true },
  done: string,
  start: (requestId: string) => Promise<ReservationOperation>,
): Promise<void> {
  const requestId = randomUUID();
  const started = await retrying(connection, () => start(requestId));
  const operation = options.detach ? started : await untilDone(connection, started);
  if (options.json) printJson(ReservationOperationSchema, operation);
  else
    note(`Reservation ${operation.reservation?.fullName} ${operation.endTime ? "was" : "is being"} ${done}.`);
}

const list = clientCommand("list")
  .description("List the reservations, oldest first")
  .option("-q, --queue <name>", "only this queue's", parseName)
  .option("--cluster <name>", "only this cluster's", parseName)
  .addOption(atOption("as they were then"))
  .action((options) =>
    withConnection(options, async (connection) => {
      const { queue, cluster, at } = options;
      const client = connection.client(ReservationService);
      const pageAt = (pageToken: string) =>
        retrying(connection, () =>
          client.listReservations({ queue, cluster, at, pageToken, pageSize: 1000 }),
        );
      const all = await pageAt("");
      while (all.nextPageToken) {
        const page = await pageAt(all.nextPageToken);
        all.reservations.push(...page.reservations);
        all.nextPageToken = page.nextPageToken;
      }
      show(options, ListReservationsResponseSchema, all, ({ reservations }) =>
        reservationTable(reservations),
      );
    }),
  );

const showOne = onReservation("show", "Show a reservation in full")
  .addOption(atOption())
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const client = connection.client(ReservationService);
      const reservation = await retrying(connection, () => client.getReservation({ name, at: options.at }));
      show(options, ReservationSchema, reservation, reservationDetails);
    }),
  );

const explain = onReservation("explain", "Say what a reservation waits for, or why it ended").action(
  (name, options) => withConnection(options, (connection) => explainReservation(connection, name, options)),
);

const reset = onReservation("reset", "Stop everything on its hosts, and run its startup script again")
  .option("-d, --detach", "do not wait for the hosts to confirm")
  .action((name, options) =>
    withConnection(options, (connection) =>
      carryOut(connection, options, "reset", (requestId) =>
        connection.client(ReservationService).resetReservation({ name, requestId }),
      ),
    ),
  );

const deleteOne = onReservation("delete", "Delete a reservation, and cancel its jobs")
  .option("--force", "even if it holds hosts")
  .option("-d, --detach", "do not wait for its jobs to stop")
  .action((name, options) =>
    withConnection(options, (connection) =>
      carryOut(connection, options, "deleted", (requestId) =>
        connection.client(ReservationService).deleteReservation({ name, requestId, force: options.force }),
      ),
    ),
  );

export const command = new Command("reservation")
  .description("A reservation holds whole slices of accelerators. Only its own jobs run on them.")
  .addCommand(createCommand)
  .addCommand(list)
  .addCommand(showOne)
  .addCommand(explain)
  .addCommand(reset)
  .addCommand(deleteOne)
  .addHelpText(
    "after",
    examples([
      "muster reservation create train --accelerator h100-8 --slices 2 --wait",
      "muster run --reservation train --gang 2 --gpus 8 -- python train.py",
      "muster reservation reset train",
      "muster reservation delete train --force",
    ]),
  );
