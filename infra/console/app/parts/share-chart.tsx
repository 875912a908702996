import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useState } from "preact/hooks";
import { isInBytes } from "../../../../domain/capacity/resources.js";
import { percentText } from "../../../../domain/text.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import type { GetShareHistoryResponse } from "../../../../gen/muster/v1/usage_service_pb.js";
import { durationOf } from "../../../client/times.js";
import { msOf } from "../../../support/time.js";
import { amountText, resourceLabel, sum } from "../format.js";
import { serverNow, useQuery } from "../live.js";
import { useRoute } from "../route.js";
import { api } from "../session.js";
import { Card, Empty, Loaded } from "./basics.js";
import { Chart, COLOURS } from "./chart.js";
import { ChoiceFilter } from "./table.js";

const HEIGHT = 240;
const HOUR_MS = 3_600_000;
const STEPS = 120;
/** In the URL, for each holder's largest share of any resource. */
const DOMINANT = "share";
const PERIODS = [
  ["5m", "5 minutes"],
  ["", "1 hour"],
  ["6h", "6 hours"],
  ["1d", "1 day"],
  ["7d", "7 days"],
  ["30d", "30 days"],
] as const;
const HOLDERS = [
  ["", "By queue"],
  ["owner", "By owner"],
] as const;

interface Asked {
  /** Empty for the dominant share. */
  readonly resource: string;
  readonly byOwner: boolean;
}

/** A young log fills the chart, rather than a sliver at its edge. */
async function readHistory(
  asked: Asked,
  at: Moment | undefined,
  periodMs: number,
  call: { signal: AbortSignal },
) {
  const { time, firstTime } = await api.log.locateMoment({ at }, call);
  const endTime = at && (at.at.case === "time" ? at.at.value : time);
  const endMs = endTime ? msOf(endTime) : serverNow();
  const startMs = Math.min(endMs - STEPS * 100, Math.max(endMs - periodMs, firstTime ? msOf(firstTime) : 0));
  const period = { startTime: timestampFromMs(Math.floor(startMs)), endTime, steps: STEPS };
  return { ...asked, history: await api.usage.getShareHistory({ ...period, ...asked }, call) };
}

/** The busiest, in amounts of the resource if there is one. */
function seriesOf({ queues, owners, capacities }: GetShareHistoryResponse) {
  const scaled = (shares: readonly number[]): number[] =>
    shares.map((share, step) => share * (capacities[step] ?? 1));
  const all = [
    ...queues.map(({ queue, shares, fairShares }) => ({ name: queue, held: shares, fair: fairShares })),
    ...owners.map(({ owner, shares }) => ({ name: owner || "(others)", held: shares, fair: [] })),
  ].filter(({ held, fair }) => [...held, ...fair].some(Boolean));
  const shown = all
    .toSorted((a, b) => sum(b.held, Number) - sum(a.held, Number))
    .slice(0, COLOURS.length)
    .sort((a, b) => a.name.localeCompare(b.name))
    .map(({ name, held, fair }, index) => ({
      name,
      held: scaled(held),
      fair: scaled(fair),
      colour: COLOURS[index],
    }));
  return { shown, more: all.length - shown.length };
}

function Shares({ history, resource, byOwner }: Asked & { history: GetShareHistoryResponse }) {
  const [pointed, setPointed] = useState<number>();
  const { shown, more } = seriesOf(history);
  if (shown.length === 0) return <Empty title="None was held in this period" />;
  const text = (value: number): string =>
    resource ? amountText(resource, Number(value.toFixed(1))) : percentText(value);
  const textAt = (values: readonly number[]): string => text(values.at(pointed ?? -1) ?? 0);
  const lines = shown.flatMap(({ held, fair, colour }) => [
    { values: held, colour },
    ...(byOwner ? [] : [{ values: fair, colour, dashed: true }]),
  ]);
  const label = `${resourceLabel(resource) || "Share"} held by each ${byOwner ? "owner" : "queue"} over time`;
  const scale = { text, inBytes: isInBytes(resource) };
  return (
    <div class="chart">
      <Chart {...{ label, lines, scale }} times={history.times} height={HEIGHT} onCursor={setPointed} />
      <ul class="legend">
        {shown.map(({ name, held, fair, colour }) => (
          <li key={name}>
            <i style={{ background: colour }} />
            {name} <strong>{textAt(held)}</strong> {!byOwner && <span class="dim">fair {textAt(fair)}</span>}
          </li>
        ))}
        {more > 0 && <li class="dim">and {more} that held less</li>}
        {!byOwner && <li class="dim key">Solid: held. Dashed: fair share.</li>}
      </ul>
    </div>
  );
}

/** The first of `resources` is shown until another is chosen. */
export function ShareChart({ resources }: { resources: readonly string[] }) {
  const { at, key, param } = useRoute();
  const chosen = param("resource") || resources[0] || DOMINANT;
  const asked = { resource: chosen === DOMINANT ? "" : chosen, byOwner: param("by") === "owner" };
  const periodMs = durationOf(param("period"));
  const answer = useQuery(
    `${key} ${chosen}`,
    (call) => readHistory(asked, at, periodMs ?? HOUR_MS, call),
    "long",
  );
  const choices = [
    ...resources.map((name) => [name, resourceLabel(name)] as const),
    [DOMINANT, "Share"] as const,
  ];
  const actions = (
    <>
      <ChoiceFilter name="resource" label="Resource" choices={choices} value={chosen} />
      <ChoiceFilter name="by" label="Holder" choices={HOLDERS} value={asked.byOwner ? "owner" : ""} />
      <ChoiceFilter name="period" label="Period" choices={PERIODS} value={periodMs ? param("period") : ""} />
    </>
  );
  return (
    <Card title={`${resourceLabel(asked.resource) || "Share"} held`} actions={actions}>
      <Loaded answer={answer}>{(data) => <Shares {...data} />}</Loaded>
    </Card>
  );
}
