import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { msOf } from "../../../support/time.js";

/** Each reads on both themes. */
export const COLOURS = [
  "#6672e8",
  "#14a58c",
  "#e08a1e",
  "#dd5a8f",
  "#3aa5dc",
  "#9a6bdb",
  "#7fa32e",
  "#c2683f",
];
const AXIS = {
  stroke: "#838a9b",
  font: "12px Inter, system-ui",
  grid: { stroke: "#838a9b26", width: 1 },
  ticks: { show: false },
};
const SECOND_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200, 86_400, 604_800,
];
const BYTE_STEPS = Array.from({ length: 60 }, (_, power) => 2 ** power);

export interface Line {
  readonly values: readonly (number | undefined)[];
  readonly colour: string | undefined;
  /** It is what another line is held against. */
  readonly dashed?: boolean;
}

export interface Scale {
  text(value: number): string;
  readonly inBytes?: boolean;
  /** The top of the axis, where the lines are not to set it. */
  readonly max?: number;
}

interface ChartProps {
  /** Names what is drawn, so it changes whenever `scale` does. */
  readonly label: string;
  readonly times: readonly (Timestamp | undefined)[];
  readonly lines: readonly Line[];
  readonly scale: Scale;
  readonly height: number;
  /** Takes the index of the time under the pointer. */
  onCursor(index: number | undefined): void;
}

function tickText(seconds: number, step: number): string {
  const date = new Date(seconds * 1000);
  if (step >= 43_200) return date.toLocaleDateString("en", { month: "short", day: "numeric" });
  return date.toTimeString().slice(0, step < 60 ? 8 : 5);
}

function optionsFor({ lines, scale, height, onCursor }: ChartProps, width: number): uPlot.Options {
  const points = { show: false };
  return {
    ...{ width, height, legend: { show: false }, padding: [12, 24, 0, 0] },
    cursor: { y: false, drag: { x: false }, points },
    scales: { y: { range: (_, __, max) => [0, scale.max ?? (max * 1.1 || 1)] } },
    axes: [
      {
        ...{ ...AXIS, size: 32, space: 90, incrs: SECOND_STEPS },
        values: (_, ticks, __, ___, step) => ticks.map((at) => tickText(at, step)),
      },
      {
        ...{ ...AXIS, size: 56, ...(scale.inBytes && { incrs: BYTE_STEPS }) },
        values: (_, ticks) => ticks.map(scale.text),
      },
    ],
    series: [
      {},
      ...lines.map(({ colour, dashed }) => ({
        ...{ stroke: colour, points },
        ...(dashed ? { dash: [5, 5], width: 1 } : { fill: `${colour}14`, width: 2 }),
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? undefined)] },
  };
}

/** Lines over time. They are drawn again when `times` is another array. */
export function Chart(props: ChartProps) {
  const { label, times, lines, height } = props;
  const [holder, plot] = [useRef<HTMLDivElement>(null), useRef<uPlot | undefined>(undefined)];
  const look = JSON.stringify([label, lines.map(({ colour, dashed }) => [colour, dashed])]);

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const chart = new uPlot(optionsFor(props, element.clientWidth), undefined, element);
    const resizing = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }));
    resizing.observe(element);
    plot.current = chart;
    return () => {
      plot.current = undefined;
      resizing.disconnect();
      chart.destroy();
    };
  }, [look]);

  useEffect(() => {
    const seconds = times.map((time) => (time ? msOf(time) / 1000 : 0));
    plot.current?.setData([seconds, ...lines.map(({ values }) => values.map((value) => value ?? null))]);
  }, [times, look]);

  return <div ref={holder} role="img" aria-label={label} style={{ height: `${height}px` }} />;
}
