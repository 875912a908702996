import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { numberText } from "../format.js";
import { problemOf, visitor } from "../session.js";
import { fetchWhole, follow, type Progress } from "../terminal/follow.js";
import type { Source } from "../terminal/reader.js";
import type { Matches, Screen } from "../terminal/screen.js";
import { SCROLLBACK_ROWS, useScreen } from "../terminal/use-screen.js";
import { Card } from "./basics.js";
import { useChosenPod } from "./chosen-pod.js";
import type { ShellTarget } from "./job-shell.js";
import { ChoiceFilter } from "./table.js";

/** The search stops counting here. */
const MOST_MATCHES = 1_000;

function Search({ screen }: { screen: Screen | undefined }) {
  const [text, setText] = useState("");
  const [{ resultIndex, resultCount }, setMatches] = useState<Matches>({ resultIndex: -1, resultCount: 0 });
  useEffect(() => screen?.onMatches(setMatches), [screen]);
  const count = `${numberText(resultCount)}${resultCount < MOST_MATCHES ? "" : "+"}`;
  return (
    <>
      <span class="dim" role="status">
        {text &&
          (resultCount === 0 ? "No match" : resultIndex < 0 ? count : `${resultIndex + 1} of ${count}`)}
      </span>
      <input
        type="search"
        aria-label="Find"
        placeholder="Find"
        title="Enter goes to the next match, and Shift+Enter to the one before"
        disabled={!screen}
        onInput={({ currentTarget: { value } }) => {
          setText(value);
          screen?.find(value, "typed");
        }}
        onKeyDown={({ key, shiftKey }) =>
          key === "Enter" && screen?.find(text, shiftKey ? "previous" : "next")
        }
      />
    </>
  );
}

function Download({
  source,
  name,
  onRemark,
}: {
  source: Source;
  name: string;
  onRemark(text: string): void;
}) {
  const [stop, setStop] = useState<AbortController>();
  useEffect(() => () => stop?.abort(), [stop]);
  async function save({ signal }: AbortController): Promise<void> {
    try {
      const { file, gaps } = await fetchWhole(source, signal);
      const href = URL.createObjectURL(file);
      Object.assign(document.createElement("a"), { href, download: name }).click();
      URL.revokeObjectURL(href);
      onRemark(gaps.length > 0 ? `The download is not whole: ${gaps.join("; ")}.` : "");
    } catch (error) {
      if (!signal.aborted) onRemark(problemOf(error));
    }
    if (!signal.aborted) setStop(undefined);
  }
  function toggle(): void {
    const started = stop ? undefined : new AbortController();
    setStop(started);
    if (started) void save(started);
  }
  return (
    <button type="button" onClick={toggle}>
      {stop ? "Stop downloading" : "Download"}
    </button>
  );
}

interface LogProps {
  readonly source: Source;
  readonly isOver: boolean;
  readonly fileName: string;
  readonly actions: ComponentChildren;
}

function Log({ source, isOver, fileName, actions }: LogProps) {
  const [progress, setProgress] = useState<Progress>();
  const [remark, setRemark] = useState("");
  const over = useRef(isOver);
  over.current = isOver;
  const { holder, screen } = useScreen((opened, signal) => {
    opened.showLog();
    void follow(opened, source, { signal, isOver: () => over.current, report: setProgress });
  });
  const { phase = "loading", hasText, isCut, problem } = progress ?? {};
  const tools = (
    <>
      <Search screen={screen} />
      <Download source={source} name={fileName} onRemark={setRemark} />
      {actions}
    </>
  );
  const cut = `The last ${numberText(SCROLLBACK_ROWS)} rows are shown and searched. Download has all that is kept.`;
  return (
    <Card title="Output" actions={tools}>
      <div class="screen">
        <div ref={holder} />
        {!hasText && !problem && (
          <p>{phase === "loading" ? "Loading…" : phase === "over" ? "No output" : "No output yet"}</p>
        )}
        {phase === "paused" && (
          <button type="button" class="primary" onClick={() => screen?.goToEnd()}>
            Paused while you read · Follow
          </button>
        )}
      </div>
      {[problem, remark, isCut && cut].map(
        (text) =>
          text && (
            <p key={text} class="remark">
              {text}
            </p>
          ),
      )}
    </Card>
  );
}

/** Without `onShell`, none is offered. */
export function Output({ job, onShell }: { job: Job; onShell: ((target: ShellTarget) => void) | undefined }) {
  const { run, pod, usualPod, isNamed } = useChosenPod(job);
  if (!run) return null;
  const { rank = 0, start, exit } = run.pods[pod] ?? {};
  const isGang = run.pods.length > 1;
  const { user, role } = visitor();
  const mayEnter = start && !exit && !run.endTime && (user === job.owner || role === "admin");

  const runs = job.runs.map((each) => [`${each.attempt}`, `Run ${each.attempt}`] as const);
  const pods = run.pods.map(
    ({ rank }, index) => [index === usualPod ? "" : `${index}`, `Rank ${rank}`] as const,
  );
  const actions = (
    <>
      {runs.length > 1 && (
        <ChoiceFilter
          name="run"
          label="Run"
          choices={[["", "Latest run"], ...runs]}
          value={isNamed ? `${run.attempt}` : ""}
        />
      )}
      {isGang && <ChoiceFilter name="pod" label="Rank" choices={pods} value={pods[pod]?.[0] ?? ""} />}
      {mayEnter && onShell && (
        <button type="button" onClick={() => onShell({ jobId: job.id, rank, isGang })}>
          Open a shell
        </button>
      )}
    </>
  );
  return (
    <Log
      key={`${job.id}/${run.attempt}/${pod}`}
      source={{ jobId: job.id, attempt: run.attempt, pod }}
      isOver={run.endTime !== undefined && !exit?.unconfirmed}
      fileName={`job-${job.number}-run-${run.attempt}${isGang ? `-rank-${rank}` : ""}.log`}
      actions={actions}
    />
  );
}
