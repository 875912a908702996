import { useContext, useMemo, useState } from "preact/hooks";
import { CPU, MEMORY } from "../../../../domain/capacity/resources.js";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import type { UsePoint } from "../../../../gen/muster/v1/usage_service_pb.js";
import { amountIn, efficiencyOf, loadText } from "../../../client/wording/efficiency.js";
import { msOf } from "../../../support/time.js";
import { bytesText } from "../../../support/words.js";
import { numberText, type Quantities } from "../format.js";
import { useQuery } from "../live.js";
import { useRoute } from "../route.js";
import { api } from "../session.js";
import { Card, Clock, Facts } from "./basics.js";
import { Chart, COLOURS, type Scale } from "./chart.js";
import { useChosenPod } from "./chosen-pod.js";

const HEIGHT = 130;
const BYTES = { text: bytesText, inBytes: true };

interface Measure {
  readonly name: string;
  readonly field: "gpuLoad" | "gpuMemoryBytes" | "cpus" | "memoryBytes";
  readonly scale: Scale;
  /** The resource whose request it is held against. */
  readonly resource?: string;
}

const MEASURES: readonly Measure[] = [
  { name: "GPU load", field: "gpuLoad", scale: { text: loadText, max: 1 } },
  { name: "GPU memory", field: "gpuMemoryBytes", scale: BYTES },
  { name: "CPU", field: "cpus", scale: { text: numberText }, resource: CPU },
  { name: "Memory", field: "memoryBytes", scale: BYTES, resource: MEMORY },
];

interface UseProps {
  readonly measure: Measure;
  readonly points: readonly UsePoint[];
  readonly requests: Quantities;
  readonly holds: Quantities;
}

function Use({ measure, points, requests, holds }: UseProps) {
  const { name, field, scale, resource = "" } = measure;
  const requested = amountIn(requests[resource]);
  const asked = requested || amountIn(holds[resource]);
  const [pointed, setPointed] = useState<number>();
  const times = useMemo(() => points.map(({ time }) => time), [points]);
  const values = points.map((point) => point[field]);
  const colour = COLOURS[MEASURES.indexOf(measure)];
  const lines = [
    { values, colour },
    ...(asked ? [{ values: values.map(() => asked), colour, dashed: true }] : []),
  ];
  const value = values.at(pointed ?? -1);
  return (
    <figure>
      <figcaption>
        {name} <strong>{value === undefined ? "?" : scale.text(value)}</strong>{" "}
        {asked > 0 && (
          <span class="dim">
            of {scale.text(asked)} {requested ? "requested" : "held as its share"}
          </span>
        )}
      </figcaption>
      <Chart label={`${name} over time`} {...{ times, lines, scale }} height={HEIGHT} onCursor={setPointed} />
    </figure>
  );
}

/** Of the run and the rank whose output is shown. */
export function UseCharts({ job }: { job: Job }) {
  const { at } = useRoute();
  const shownMs = useContext(Clock);
  const { run, pod } = useChosenPod(job);
  const request = { jobId: job.id, attempt: run?.attempt, pod };
  const { data } = useQuery(JSON.stringify(request), (call) => api.usage.getUseHistory(request, call));
  const untilMs = at ? shownMs : Number.POSITIVE_INFINITY;
  const points = useMemo(
    () => data?.points.filter(({ time }) => time && msOf(time) <= untilMs) ?? [],
    [data, untilMs],
  );
  const measured = MEASURES.filter(
    ({ field }) => points.filter((point) => point[field] !== undefined).length > 1,
  );
  const summary = run === job.runs.at(-1) ? efficiencyOf(job) : {};
  if (measured.length === 0 && !summary.Efficiency?.length) return null;
  const requests = job.spec?.pods[pod]?.requests ?? {};
  const whose = run && run.pods.length > 1 && measured.length > 0 && (
    <span class="dim">Rank {run.pods[pod]?.rank}</span>
  );
  return (
    <Card title="Use against request" actions={whose}>
      {measured.length > 0 && (
        <div class="uses">
          {measured.map((measure) => (
            <Use key={measure.name} {...{ measure, points, requests }} holds={run?.pods[pod]?.holds ?? {}} />
          ))}
        </div>
      )}
      {Boolean(summary.Efficiency?.length) && <Facts facts={summary} />}
    </Card>
  );
}
