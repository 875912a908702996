import { Command } from "@commander-js/extra-typings";
import { plural } from "../../domain/text.js";
import { CellService, type GetCellResponse, GetCellResponseSchema } from "../../gen/muster/v1/cell_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { listJobs } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { msOf, timeText } from "../../infra/support/time.js";
import { jobTable } from "../jobs/describe.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { note, print, show } from "../support/output/print.js";
import { details } from "../support/output/table.js";
import { tokenTable } from "../tokens/describe.js";
import { repairClock } from "./repair-clock.js";

const UNFINISHED = [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING];
const SHOWN_JOBS = 200;

const getCell = (connection: Connection): Promise<GetCellResponse> =>
  retrying(connection, () => connection.client(CellService).getCell({}));

/** What the events that the restored log lacks may have undone. */
async function staleLines(connection: Connection, { restoredTo, time }: GetCellResponse): Promise<string[]> {
  if (!restoredTo) return [];
  const [{ tokens }, { jobs, nextPageToken }] = await Promise.all([
    retrying(connection, () => connection.client(TokenService).listTokens({})),
    listJobs(connection, { states: UNFINISHED }, SHOWN_JOBS),
  ]);
  return [
    `All that was done after ${timeText(restoredTo)} is undone, also to queues, nodes, clusters and reservations.`,
    "",
    `${plural(tokens.length, "token")} will work again. Revoke any that was revoked since: muster token revoke ID`,
    ...(tokens.length > 0 ? tokenTable(tokens) : []),
    "",
    `${nextPageToken ? "More than " : ""}${plural(jobs.length, "job")} will run. Cancel any that has ended since: muster cancel JOB`,
    ...(jobs.length > 0 ? jobTable(jobs, true, time && msOf(time)) : []),
    ...(nextPageToken ? ["For them all: muster jobs --all --state active --limit 0"] : []),
  ];
}

const status = clientCommand("status")
  .description("Show the cell's time, and after a restore, what may be stale")
  .action((options) =>
    withConnection(options, async (connection) => {
      const cell = await getCell(connection);
      const stale = options.json ? [] : await staleLines(connection, cell);
      show(options, GetCellResponseSchema, cell, ({ restoredTo, time, machineTime }) => [
        ...details({
          State: restoredTo ? "held after a restore" : "running",
          Time: timeText(time),
          "Machine's clock": timeText(machineTime),
        }),
        ...stale,
      ]);
    }),
  );

const resume = clientCommand("resume")
  .description("Let a restored cell start jobs and take its tokens again")
  .option("--yes", "go on; without it, only show what may be stale")
  .action((options) =>
    withConnection(options, async (connection) => {
      const cell = await getCell(connection);
      if (!cell.restoredTo) return note("The cell is not held.");
      if (!options.yes) {
        (await staleLines(connection, cell)).forEach(print);
        throw new Error("the cell is still held; once these are right, add --yes");
      }
      await retrying(connection, () => connection.client(CellService).resumeCell({}));
      note("The cell goes on.");
    }),
  );

export const command = new Command("cell")
  .description("Look after the cell as a whole, as an admin.")
  .addCommand(status, { isDefault: true })
  .addCommand(resume)
  .addCommand(repairClock)
  .addHelpText(
    "after",
    examples([
      ["muster cell status", "after a restore, what may be stale"],
      "muster cell resume --yes",
      ["muster cell repair-clock --dir /var/lib/muster", "after a clock was far ahead"],
    ]),
  );
