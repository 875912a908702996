import { useMemo } from "preact/hooks";
import { plural } from "../../../../domain/text.js";
import type { FailureGroup, JobSet } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { enumText } from "../../../support/words.js";
import { capitalized, numberText, someText, sum } from "../format.js";
import { useQuery } from "../live.js";
import { Card, Empty, Loaded, Page, toneOf } from "../parts/basics.js";
import { Grid } from "../parts/grid.js";
import { JobLink } from "../parts/links.js";
import { SteeringOfAll } from "../parts/steering.js";
import { Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api, visitor } from "../session.js";

/** More trials than this are drawn small. */
const MAX_NUMBERED = 300;
const MAX_JOBS_NAMED = 6;
const MAX_NODES_NAMED = 4;
const { SUCCEEDED, FAILED, CANCELLED, HANDED_OVER, STOPPING, RUNNING, LEASED, QUEUED } = JobState;
const ENDED = [SUCCEEDED, FAILED, CANCELLED, HANDED_OVER];
const STATES = [...ENDED, STOPPING, RUNNING, LEASED, QUEUED];

const textOf = (state: JobState): string => enumText(JobState[state]);
/** Most of a sweep waits at first, which calls for no attention. */
const toneIn = (state: JobState) =>
  state === QUEUED ? "idle" : state === CANCELLED ? "warn" : toneOf(textOf(state));
const countIn = ({ counts }: JobSet, states: readonly JobState[]): number =>
  sum(states, (state) => counts[state] ?? 0);

function jobsHref({ queue, name, owner }: JobSet, state = ""): string {
  return hrefTo("jobs", "", { queue, set: name, owner, state });
}

function Progress({ set }: { set: JobSet }) {
  const present = STATES.filter((state) => set.counts[state]);
  const title = `${numberText(countIn(set, ENDED))} of ${numberText(countIn(set, STATES))} ended`;
  return (
    <Card title="Progress" actions={<strong>{title}</strong>}>
      <div class="padded">
        <div class="stack" aria-hidden="true">
          {present.map((state) => (
            <i key={state} class={toneIn(state)} style={{ flexGrow: set.counts[state] }} />
          ))}
        </div>
        <ul class="legend">
          {present.map((state) => (
            <li key={state}>
              <i class={toneIn(state)} />
              <a href={jobsHref(set, textOf(state))}>
                {numberText(countIn(set, [state]))} {textOf(state)}
              </a>
            </li>
          ))}
        </ul>
      </div>
    </Card>
  );
}

function Trials({ set }: { set: JobSet }) {
  const { trials } = set;
  const grid = useMemo(() => {
    const cells = trials.map(({ number, state, arrayIndex }) => ({
      name: arrayIndex === undefined ? `Job ${number}` : `Index ${arrayIndex}, job ${number}`,
      ...{ mark: arrayIndex ?? number, tone: toneIn(state), text: textOf(state) },
      href: hrefTo("jobs", String(number)),
    }));
    return <Grid cells={cells} dense={trials.length > MAX_NUMBERED} />;
  }, [trials]);
  const part = trials.length < countIn(set, STATES) && (
    <span class="dim">The newest {numberText(trials.length)}</span>
  );
  return (
    <Card title="Trials" actions={part}>
      <div class="padded">{grid}</div>
    </Card>
  );
}

function Numbers({ numbers }: Pick<FailureGroup, "numbers">) {
  return (
    <span class="numbers">
      {numbers.slice(0, MAX_JOBS_NAMED).map((number) => (
        <JobLink key={number} id={number}>
          {number}
        </JobLink>
      ))}
      {numbers.length > MAX_JOBS_NAMED && "…"}
    </span>
  );
}

function Failures({ set }: { set: JobSet }) {
  const { failures } = set;
  const grouped = sum(failures, ({ numbers }) => numbers.length);
  const part = grouped < countIn(set, [FAILED]) && (
    <span class="dim">Of the newest {numberText(grouped)}</span>
  );
  return (
    <Card title="Failures by cause" actions={part}>
      <Table
        rows={failures}
        keyOf={({ numbers }) => numbers.at(-1) ?? 0}
        columns={{
          Count: ({ numbers }) => <strong>{plural(numbers.length, "job")}</strong>,
          "~Cause": ({ failure, lastLine }) => (
            <>
              {capitalized(failure?.message ?? "")}
              {lastLine && <code class="last-line">{lastLine}</code>}
            </>
          ),
          Nodes: ({ nodes }) => someText(nodes, MAX_NODES_NAMED),
          Jobs: Numbers,
        }}
      />
    </Card>
  );
}

export function JobSetPage() {
  const { at, key, param } = useRoute();
  const selector = { queue: param("queue"), jobSet: param("set"), owner: param("owner") };
  const answer = useQuery(key, (call) => api.jobs.getJobSet({ selector, at }, call));
  const shown = answer.data;
  const whose =
    shown?.owner && (shown.owner === visitor().user ? ", your jobs only" : `, ${shown.owner}'s jobs only`);
  return (
    <Page
      title={selector.jobSet || "Job set"}
      beside={
        shown && (
          <span class="dim">
            Job set in queue {shown.queue}
            {whose}
          </span>
        )
      }
      actions={
        shown && (
          <>
            <a class="button" href={jobsHref(shown)}>
              List its jobs
            </a>
            {!at && (
              <SteeringOfAll
                filter={{ queue: shown.queue, jobSet: shown.name, owner: shown.owner, allOwners: true }}
              />
            )}
          </>
        )
      }
    >
      <Loaded answer={answer}>
        {(set) =>
          set.trials.length === 0 ? (
            <Card>
              <Empty title="It had no jobs yet" />
            </Card>
          ) : (
            <>
              <Progress set={set} />
              <Trials set={set} />
              {set.failures.length > 0 && <Failures set={set} />}
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
