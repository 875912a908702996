import { useState } from "preact/hooks";
import type { Job, Run } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { useQuery } from "../live.js";
import { Ago, Badge, Card, Empty, JobLink, Loaded, Page, Span } from "../parts/basics.js";
import { Steering } from "../parts/steering.js";
import { ChoiceFilter, Pager, Table, TextFilter } from "../parts/table.js";
import { go, hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";

const PAGE_SIZE = 50;
const FILTERS = ["state", "queue", "set", "owner"];
const STATES = new Map<string, [string, JobState[]]>([
  ["", ["Any state", []]],
  ["active", ["Not ended", [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING]]],
  ["queued", ["Queued", [JobState.QUEUED]]],
  ["running", ["Running", [JobState.RUNNING]]],
  ["succeeded", ["Succeeded", [JobState.SUCCEEDED]]],
  ["failed", ["Failed", [JobState.FAILED]]],
  ["cancelled", ["Cancelled", [JobState.CANCELLED]]],
  ["handed-over", ["Handed over", [JobState.HANDED_OVER]]],
]);

export function nameOf({ name, id, arrayIndex }: Job): string {
  return `${name || id}${arrayIndex === undefined ? "" : `[${arrayIndex}]`}`;
}

function nodesText(run: Run | undefined): string {
  const [first = "", ...others] = new Set(run?.pods.map(({ node }) => node?.name));
  return others.length > 0 ? `${first} +${others.length}` : first;
}

function Filters() {
  return (
    <div class="filters">
      <ChoiceFilter
        name="state"
        label="State"
        choices={[...STATES].map(([value, [text]]) => [value, text])}
      />
      <TextFilter name="queue" label="Queue" />
      <TextFilter name="set" label="Job set" />
      <TextFilter name="owner" label="Owner" />
      <input
        type="search"
        class="last"
        aria-label="Job id"
        placeholder="Open a job by id"
        onKeyDown={({ key, currentTarget }) =>
          key === "Enter" && go(hrefTo("jobs", currentTarget.value.trim()))
        }
      />
    </div>
  );
}

export function JobsPage() {
  const { at, key, param } = useRoute();
  const [ticked, setTicked] = useState<readonly string[]>([]);
  const filter = {
    queue: param("queue"),
    jobSet: param("set"),
    owner: param("owner"),
    states: STATES.get(param("state"))?.[1],
  };
  const answer = useQuery(key, (call) =>
    api.jobs.listJobs(
      { ...filter, allOwners: true, pageSize: PAGE_SIZE, pageToken: param("page"), at },
      call,
    ),
  );
  const jobs = answer.data?.jobs ?? [];
  const selected = at ? [] : jobs.filter(({ id }) => ticked.includes(id));
  const isAll = selected.length === jobs.length;
  const select = {
    all: (
      <input
        type="checkbox"
        aria-label="Select all"
        checked={isAll}
        onChange={() => setTicked(isAll ? [] : jobs.map(({ id }) => id))}
      />
    ),
    one: (job: Job) => (
      <input
        type="checkbox"
        aria-label={`Select ${nameOf(job)}`}
        checked={ticked.includes(job.id)}
        onChange={({ currentTarget }) =>
          setTicked(currentTarget.checked ? [...ticked, job.id] : ticked.filter((id) => id !== job.id))
        }
      />
    ),
  };
  const empty = FILTERS.some(param) ? (
    <Empty title="No job matches">
      Names must match in full. <a href={hrefTo("jobs")}>Clear the filters</a>
    </Empty>
  ) : (
    <Empty title="No jobs yet" command="muster run -- python train.py">
      A job shows here as soon as it is submitted.
    </Empty>
  );
  const actions = (
    <>
      {selected.length > 0 && <span class="dim">{selected.length} selected</span>}
      <Steering jobs={selected} onDone={() => setTicked([])} />
    </>
  );
  return (
    <Page title="Jobs" actions={actions}>
      <Filters />
      <Loaded answer={answer}>
        {({ nextPageToken }) => (
          <Card>
            <Table
              rows={jobs}
              keyOf={({ id }) => id}
              select={at ? undefined : select}
              empty={empty}
              columns={{
                "No.": ({ number }) => number,
                Job: (job) => <JobLink id={job.id}>{nameOf(job)}</JobLink>,
                State: ({ state, failure, runs }) => (
                  <span title={failure?.message}>
                    <Badge
                      state={
                        runs.at(-1)?.pods.some((pod) => pod.outOfContact) ? "OUT_OF_CONTACT" : JobState[state]
                      }
                    />
                  </span>
                ),
                Queue: ({ queue }) => queue,
                "Job set": ({ jobSet }) => jobSet,
                Owner: ({ owner }) => owner,
                "#Priority": ({ priority }) => priority,
                Nodes: ({ state, runs }) => state !== JobState.QUEUED && nodesText(runs.at(-1)),
                "#Ran for": ({ runs }) => <Span start={runs.at(-1)?.startTime} end={runs.at(-1)?.endTime} />,
                "#Submitted": ({ submitTime }) => <Ago time={submitTime} />,
              }}
            />
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
