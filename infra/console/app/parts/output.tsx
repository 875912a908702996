import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { screenText } from "../format.js";
import { visible } from "../live.js";
import { useRoute } from "../route.js";
import { api, problemOf } from "../session.js";
import { pause, useStore } from "../store.js";
import { Card, Empty } from "./basics.js";
import { ChoiceFilter } from "./table.js";

const MAX_CHARACTERS = 200_000;
const RETRY_MS = 2_000;
const NEAR_END_PIXELS = 24;

interface Read {
  readonly text: string;
  readonly cut: boolean;
  readonly problem: string;
}

const NOTHING: Read = { text: "", cut: false, problem: "" };

/** Goes on from its cursor after a break, so that nothing is shown twice. */
async function follow(
  source: { jobId: string; attempt: number; pod: number },
  signal: AbortSignal,
  show: (read: Read) => void,
) {
  const [out, err] = [new TextDecoder(), new TextDecoder()];
  const cursors: Record<number, bigint> = {};
  let read = NOTHING;
  while (!signal.aborted) {
    try {
      for await (const { data, stderr, cursor, notice } of api.jobs.readOutput(
        { ...source, follow: true, cursors },
        { signal },
      )) {
        if (cursor > 0n) cursors[source.pod] = cursor;
        const text =
          read.text + (notice && `[${notice}]\n`) + (stderr ? err : out).decode(data, { stream: true });
        read = {
          text: text.slice(-MAX_CHARACTERS),
          cut: read.cut || text.length > MAX_CHARACTERS,
          problem: "",
        };
        show(read);
      }
      return show(read);
    } catch (error) {
      if (!signal.aborted) show({ ...read, problem: problemOf(error) });
      await pause(RETRY_MS);
    }
  }
}

export function Output({ job }: { job: Job }) {
  const { param } = useRoute();
  const run = job.runs.find(({ attempt }) => String(attempt) === param("run")) ?? job.runs.at(-1);
  const usualPod = run?.failure?.pod ?? 0;
  const [attempt, pod] = [run?.attempt ?? 0, Number(param("pod") || usualPod) || 0];
  const [read, setRead] = useState(NOTHING);
  const [screen, atEnd] = [useRef<HTMLPreElement>(null), useRef(true)];
  const isVisible = useStore(visible);

  useEffect(() => {
    if (!isVisible) return;
    const stop = new AbortController();
    setRead(NOTHING);
    void follow({ jobId: job.id, attempt, pod }, stop.signal, setRead);
    return () => stop.abort();
  }, [job.id, attempt, pod, isVisible]);

  useLayoutEffect(() => {
    if (atEnd.current) screen.current?.scrollTo(0, screen.current.scrollHeight);
  }, [read]);

  const runs = job.runs.map((each) => [`${each.attempt}`, `Run ${each.attempt}`] as const);
  const pods = (run?.pods ?? []).map(
    ({ rank }, index) => [index === usualPod ? "" : `${index}`, `Rank ${rank}`] as const,
  );
  const actions = (
    <>
      {runs.length > 1 && <ChoiceFilter name="run" label="Run" choices={[["", "Latest run"], ...runs]} />}
      {pods.length > 1 && <ChoiceFilter name="pod" label="Rank" choices={pods} />}
    </>
  );
  const text = useMemo(() => screenText(read.text), [read.text]);
  return (
    <Card title="Output" actions={actions}>
      {read.cut && (
        <p class="remark">
          Only the end is shown. <code>muster logs {job.id}</code> prints all that is kept.
        </p>
      )}
      {text ? (
        <pre
          class="output"
          ref={screen}
          onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
            atEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
          }}
        >
          {text}
        </pre>
      ) : (
        !read.problem && <Empty title={run?.endTime ? "No output" : "No output yet"} />
      )}
      {read.problem && <p class="remark">{read.problem}</p>}
    </Card>
  );
}
