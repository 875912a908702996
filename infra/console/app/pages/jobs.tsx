import { useContext } from "preact/hooks";
import type { ExplainWaitsResponse, Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState, JobStateSchema } from "../../../../gen/muster/v1/run_pb.js";
import { limitText, listedState, nameText } from "../../../client/wording/jobs.js";
import { durationText, msOf } from "../../../support/time.js";
import { enumText } from "../../../support/words.js";
import { capitalized } from "../format.js";
import { useQuery } from "../live.js";
import { Ago, Badge, Card, Clock, Empty, Loaded, Page, Span } from "../parts/basics.js";
import { JobName, JobSetLink, NodeLink } from "../parts/links.js";
import { useSelection } from "../parts/selection.js";
import { ChoiceFilter, Pager, Table, TextFilter } from "../parts/table.js";
import { go, hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { readUnseen } from "../unseen.js";

const PAGE_SIZE = 50;
const FILTERS = ["state", "name", "queue", "set", "owner"];
const { QUEUED, LEASED, RUNNING, STOPPING } = JobState;
const STATE_CHOICES = [
  ["", "Any state"],
  ["active", "Not ended"],
  ["queued", "Queued"],
  ["running", "Running"],
  ["succeeded", "Succeeded"],
  ["failed", "Failed"],
  ["cancelled", "Cancelled"],
  ["handed-over", "Handed over"],
] as const;

/** States in either case and with commas between them, as the API or the command line spells them. */
function statesNamed(text: string): { states: JobState[]; unknown: string | undefined } {
  const names = enumText(text)
    .replaceAll("job-state-", "")
    .split(/[\s,]+/)
    .filter(Boolean);
  const found = names.map((name) =>
    name === "active"
      ? [QUEUED, LEASED, RUNNING, STOPPING]
      : JobStateSchema.values
          .slice(1)
          .flatMap(({ localName, number }) => (enumText(localName) === name ? number : [])),
  );
  return { states: found.flat(), unknown: names.find((_, index) => found[index]?.length === 0) };
}

export function nameOf(job: Job): string {
  return nameText({ ...job, name: job.name || job.id });
}

/** Where the job runs or, as squeue has it, why it does not. */
function Whereabouts({ job, waits }: { job: Job; waits: ExplainWaitsResponse | undefined }) {
  const nowMs = useContext(Clock);
  const start = waits?.startTimes[job.id];
  const estimate = start && msOf(start) > nowMs ? `In about ${durationText(msOf(start) - nowMs)}: ` : "";
  const reason = job.state === QUEUED ? waits?.holds[job.id]?.message : job.failure?.message;
  if (reason)
    return (
      <span class="dim" title={reason}>
        {capitalized(estimate + reason)}
      </span>
    );
  const pods = job.state === QUEUED ? [] : (job.runs.at(-1)?.pods ?? []);
  const others = new Set(pods.map(({ node }) => node?.name)).size - 1;
  return pods[0] ? (
    <>
      <NodeLink node={pods[0].node} /> {others > 0 && `+${others}`}
    </>
  ) : null;
}

function RanFor({ job }: { job: Job }) {
  const { startTime, endTime } = job.runs.at(-1) ?? {};
  if (!startTime) return null;
  return (
    <>
      <Span start={startTime} end={endTime} />{" "}
      {!endTime && limitText(job) && <span class="dim">/ {limitText(job)}</span>}
    </>
  );
}

function Filters() {
  const state = enumText(useRoute().param("state"));
  return (
    <div class="filters">
      <ChoiceFilter name="state" label="State" choices={STATE_CHOICES} value={state} />
      <TextFilter name="name" label="Name" />
      <TextFilter name="queue" label="Queue" />
      <TextFilter name="set" label="Job set" />
      <TextFilter name="owner" label="Owner" />
      <input
        type="search"
        class="last"
        aria-label="Job number or id"
        placeholder="Open by number or id"
        onKeyDown={({ key, currentTarget }) =>
          key === "Enter" && go(hrefTo("jobs", currentTarget.value.trim()))
        }
      />
    </div>
  );
}

export function JobsPage() {
  const { at, key, param } = useRoute();
  const { states, unknown } = statesNamed(param("state"));
  const filter = {
    queue: param("queue"),
    jobSet: param("set"),
    owner: param("owner"),
    name: param("name"),
    states,
    allOwners: true,
  };
  const answer = useQuery(key, async (call) => {
    if (unknown) throw new Error(`"${unknown}" is not a state of a job. Choose one from the list`);
    const paging = { pageSize: PAGE_SIZE, pageToken: param("page") };
    const page = await api.jobs.listJobs({ ...filter, ...paging, at }, call);
    return { ...page, unseen: await readUnseen({ ...filter, noun: "jobs" }, call) };
  });
  const { jobs = [], nextPageToken = "", unseen = "" } = answer.data ?? {};
  const jobIds = at ? [] : jobs.flatMap(({ id, state }) => (state === QUEUED ? id : []));
  const waits = useQuery(
    jobIds.join(),
    async (call) => (jobIds.length > 0 ? api.jobs.explainWaits({ jobIds }, call) : undefined),
    "long",
  );
  const { select, actions } = useSelection(filter, jobs, nameOf);
  // A name that matches nothing is most likely mistyped, so what is left out is then only a footnote.
  const isFootnote = jobs.length > 0 || filter.name !== "";
  const empty = FILTERS.some(param) ? (
    <Empty
      title={nextPageToken ? "No match on this page" : "No job matches"}
      unseen={isFootnote ? "" : unseen}
    >
      {nextPageToken ? "The next page searches older jobs." : "A queue, job set or owner must match in full."}{" "}
      <a href={hrefTo("jobs")}>Clear the filters</a>
    </Empty>
  ) : (
    <Empty title="No jobs yet" command="muster run --detach -- echo hello" unseen={unseen}>
      A job shows here as soon as it is submitted.
    </Empty>
  );
  return (
    <Page title="Jobs" actions={!unknown && actions}>
      <Filters />
      <Loaded answer={answer}>
        {() => (
          <Card>
            <Table
              rows={jobs}
              keyOf={({ id }) => id}
              select={select}
              empty={empty}
              columns={{
                "No.": ({ number }) => number,
                Job: (job) => <JobName {...job} />,
                State: (job) => <Badge state={listedState(job)} />,
                Owner: ({ owner }) => owner,
                Queue: ({ queue }) => queue,
                "Job set": (job) => <JobSetLink {...job} />,
                "#GPUs": ({ gpus }) => gpus || "",
                "#Priority": ({ priority }) => priority,
                "*Nodes or reason": (job) => <Whereabouts job={job} waits={waits.data} />,
                "#Ran for": (job) => <RanFor job={job} />,
                "#Submitted": ({ submitTime }) => <Ago time={submitTime} />,
              }}
            />
            {unseen && isFootnote && <p class="remark">{unseen}</p>}
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
