import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Option } from "@commander-js/extra-typings";
import { CPU, GPU, isInBytes, MEMORY } from "../../domain/capacity/resources.js";
import {
  GetUsageResponseSchema,
  type Usage,
  UsageGrouping,
  UsageService,
} from "../../gen/muster/v1/usage_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { timeText } from "../../infra/support/time.js";
import { selectingCommand, selectorOf } from "../jobs/selector.js";
import { clockOf } from "../support/clock.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseTime, requireInOrder } from "../support/options/moment.js";
import { csv } from "../support/output/csv.js";
import { note, show } from "../support/output/print.js";
import { type Columns, table } from "../support/output/table.js";

const GIB = 2 ** 30;
const DEFAULT_PERIOD_MS = 30 * 86_400_000;
const GROUPINGS = { queue: UsageGrouping.QUEUE, owner: UsageGrouping.OWNER };

function resourceColumn(resource: string, digits: number): [string, (row: Usage) => string] {
  const inBytes = isInBytes(resource);
  const name = `${resource === GPU ? "gpu" : resource}${inBytes ? "-gib" : ""}-hours`;
  return [
    resource === "gpu" ? `other-${name}` : name,
    (row) => ((row.resourceHours[resource] ?? 0) / (inBytes ? GIB : 1)).toFixed(digits),
  ];
}

function columnsOf(rows: readonly Usage[], by: string | undefined, digits: number): Columns<Usage> {
  const others = rows.flatMap(({ resourceHours }) => Object.keys(resourceHours)).sort();
  const resources = [...new Set([CPU, MEMORY, GPU, ...others])];
  return {
    ...(by !== "owner" && { queue: (row: Usage) => row.queue }),
    ...(by !== "queue" && { owner: (row: Usage) => row.owner }),
    runs: (row) => row.runs,
    ...Object.fromEntries(resources.map((resource) => resourceColumn(resource, digits))),
    "cpu-hours-used": (row) => row.cpuHoursUsed.toFixed(digits),
    "gpu-hours-used": (row) => row.gpuHoursUsed.toFixed(digits),
  };
}

function usageTable(rows: readonly Usage[], by: string | undefined): string[] {
  const columns = Object.entries(columnsOf(rows, by, 2)).map(([name, cell]) => [name.toUpperCase(), cell]);
  return table(rows, Object.fromEntries(columns));
}

export const command = selectingCommand("usage", { queue: "only this queue", owner: "only this user's jobs" })
  .description("Sum the resource hours that jobs have held and used, by queue and owner.")
  .option(
    "--since <time>",
    'from this time (default: "30d ago", unless jobs or --until are given)',
    parseTime,
  )
  .option("--until <time>", "up to this time (default: now)", parseTime)
  .addOption(
    new Option("--by <column>", "a row for each queue, or for each owner").choices([
      "queue",
      "owner",
    ] as const),
  )
  .addOption(new Option("--csv", "print CSV").conflicts("json"))
  .addHelpText(
    "after",
    examples([
      ["muster usage --since 2026-03 --until 2026-04 --by owner --csv", "who used what in March"],
      "muster usage --job-set sweep",
    ]),
  )
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      requireInOrder(options);
      const { queue, jobSet, by, until } = options;
      const jobs = jobIds?.length || jobSet ? selectorOf(jobIds, options) : undefined;
      const startTime =
        options.since ??
        (jobs || until ? undefined : timestampFromMs((await clockOf(connection)) - DEFAULT_PERIOD_MS));
      const request = {
        jobs,
        queue,
        owner: options.owner,
        startTime,
        endTime: until,
        grouping: by && GROUPINGS[by],
      };
      const usage = await retrying(connection, () => connection.client(UsageService).getUsage(request));
      if (!options.json) note(`From ${timeText(usage.startTime)} to ${timeText(usage.endTime)}:`);
      show(options, GetUsageResponseSchema, usage, ({ rows }) =>
        options.csv ? csv(rows, columnsOf(rows, by, 6)) : usageTable(rows, by),
      );
    }),
  );
