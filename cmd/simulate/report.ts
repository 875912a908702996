import { percentText } from "../../domain/text.js";
import type { Comparison, Measures, Report } from "../../domain/workflows/simulating/measures.js";
import { durationText } from "../../infra/support/time.js";
import { type Columns, table } from "../support/output/table.js";

const MAX_ROWS = 20;

/** Hours compare better than days and hours do. */
function waitText(seconds: number): string {
  return seconds >= 3600
    ? `${(seconds / 3600).toFixed(seconds >= 36_000 ? 1 : 2)}h`
    : durationText(seconds * 1000);
}

const FIGURES: Columns<Measures> = {
  "MEAN-WAIT": ({ meanWaitSeconds }) => waitText(meanWaitSeconds),
  "P99-WAIT": ({ p99WaitSeconds }) => waitText(p99WaitSeconds),
  "LONGEST-WAIT": ({ longestWaitSeconds }) => waitText(longestWaitSeconds),
  SLOWDOWN: ({ meanBoundedSlowdown }) => meanBoundedSlowdown.toFixed(1),
  UTILISATION: ({ utilisation }) => percentText(utilisation),
};

/** The heaviest users first, with what really happened in brackets. */
function groupLines(heading: string, groups: Record<string, Comparison>): string[] {
  type Row = [string, Comparison];
  const rows = Object.entries(groups).sort(
    ([, a], [, b]) => b.simulated.utilisation - a.simulated.utilisation,
  );
  const figures = Object.entries(FIGURES).map(([name, cell]) => [
    name,
    ([, { simulated, real }]: Row) => (real ? `${cell(simulated)} (${cell(real)})` : cell(simulated)),
  ]);
  const columns: Columns<Row> = {
    [heading]: ([name]: Row) => name,
    JOBS: ([, { simulated }]) => simulated.jobs,
    ...Object.fromEntries(figures),
  };
  const more = rows.length > MAX_ROWS ? [`and ${rows.length - MAX_ROWS} more, which --json lists`] : [];
  return ["", ...table(rows.slice(0, MAX_ROWS), columns), ...more];
}

export function reportLines({ all, queues, owners, resource }: Report): string[] {
  const totals = [
    { ...all.simulated, name: "simulated" },
    ...(all.real ? [{ ...all.real, name: "real" }] : []),
  ];
  return [
    ...table(totals, { SCHEDULE: ({ name }) => name, JOBS: ({ jobs }) => jobs, ...FIGURES }),
    ...groupLines("QUEUE", queues),
    ...groupLines("OWNER", owners),
    "",
    `Slowdown is the mean, bounded at 10 s. Utilisation is of ${resource}.${all.real ? " Real figures are in brackets." : ""}`,
  ];
}
