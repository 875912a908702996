import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { percentText } from "../../../../domain/text.js";
import type { GetShareHistoryResponse, ShareSeries } from "../../../../gen/muster/v1/usage_service_pb.js";
import { msOf } from "../../../support/time.js";
import { Empty } from "./basics.js";

/** Each reads on both themes. */
const COLOURS = ["#6672e8", "#14a58c", "#e08a1e", "#dd5a8f", "#3aa5dc", "#9a6bdb", "#7fa32e", "#c2683f"];
const HEIGHT = 240;
const AXIS = {
  stroke: "#838a9b",
  font: "12px Inter, system-ui",
  grid: { stroke: "#838a9b26", width: 1 },
  ticks: { show: false },
};
const SPLITS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200, 86_400,
];

const total = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);

function busiest(queues: readonly ShareSeries[]): ShareSeries[] {
  return queues
    .filter(({ fairShares, shares }) => total(fairShares) + total(shares) > 0)
    .sort((a, b) => total(b.shares) - total(a.shares))
    .slice(0, COLOURS.length)
    .sort((a, b) => a.queue.localeCompare(b.queue));
}

function tickText(seconds: number, step: number): string {
  const date = new Date(seconds * 1000);
  if (step >= 43_200) return date.toLocaleDateString("en", { month: "short", day: "numeric" });
  return date.toTimeString().slice(0, step < 60 ? 8 : 5);
}

function optionsFor(
  names: readonly string[],
  width: number,
  onCursor: (index?: number) => void,
): uPlot.Options {
  const points = { show: false };
  return {
    ...{ width, height: HEIGHT, legend: { show: false }, padding: [12, 24, 0, 0] },
    cursor: { y: false, drag: { x: false }, points },
    scales: { y: { range: (_, __, max) => [0, Math.min(1, Math.max(0.1, max * 1.15))] } },
    axes: [
      {
        ...AXIS,
        size: 32,
        space: 90,
        incrs: SPLITS,
        values: (_, ticks, __, ___, step) => ticks.map((at) => tickText(at, step)),
      },
      { ...AXIS, values: (_, ticks) => ticks.map(percentText) },
    ],
    series: [
      {},
      ...names.flatMap((_, index) => [
        { stroke: COLOURS[index], fill: `${COLOURS[index]}12`, width: 2, points },
        { stroke: COLOURS[index], dash: [5, 5], width: 1, points },
      ]),
    ],
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? undefined)] },
  };
}

export function ShareChart({ history }: { history: GetShareHistoryResponse }) {
  const [holder, plot] = [useRef<HTMLDivElement>(null), useRef<uPlot | undefined>(undefined)];
  const [pointed, setPointed] = useState<number>();
  const queues = busiest(history.queues);
  const names = queues.map(({ queue }) => queue);

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const chart = new uPlot(optionsFor(names, element.clientWidth, setPointed), undefined, element);
    const resizing = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    plot.current = chart;
    return () => {
      plot.current = undefined;
      resizing.disconnect();
      chart.destroy();
    };
  }, [names.join("\n")]);

  useEffect(() => {
    const times = history.times.map((time) => msOf(time) / 1000);
    plot.current?.setData([times, ...queues.flatMap(({ shares, fairShares }) => [shares, fairShares])]);
  }, [history]);

  if (queues.length === 0)
    return <Empty title="No queue had work in this period" command="muster run -- sleep 60" />;
  const text = (values: readonly number[]): string => `${Math.round(100 * (values.at(pointed ?? -1) ?? 0))}%`;
  return (
    <div class="chart">
      <div
        ref={holder}
        role="img"
        aria-label="Each queue's share of capacity over time, against its fair share"
      />
      <ul class="legend">
        {queues.map(({ queue, shares, fairShares }, index) => (
          <li key={queue}>
            <i style={{ background: COLOURS[index] }} />
            {queue}{" "}
            <span class="dim">
              {text(shares)} of {text(fairShares)}
            </span>
          </li>
        ))}
        <li class="dim key">Solid: held. Dashed: fair share.</li>
      </ul>
    </div>
  );
}
