import type { LogEntry } from "../../../../gen/muster/v1/log_service_pb.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import { timeText } from "../../../support/time.js";
import { useQuery } from "../live.js";
import { Card, Empty, Loaded, Page } from "../parts/basics.js";
import { JobLink } from "../parts/links.js";
import { ChoiceFilter, Pager, Table, TextFilter } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { readUnseen } from "../unseen.js";

/** What `ListEvents` takes to end at the moment. */
export async function beforePosition(at: Moment | undefined, call: { signal: AbortSignal }): Promise<bigint> {
  return at ? (await api.log.locateMoment({ at }, call)).position + 1n : 0n;
}

function Summary({ entry: { summary, jobId, folded } }: { entry: LogEntry }) {
  const count = Object.values(folded).reduce((sum, each) => sum + each, 0);
  const start = jobId ? summary.indexOf(jobId) : -1;
  if (count > 1)
    return (
      <span class="dim">
        {count} routine events, the last: {summary}
      </span>
    );
  if (start < 0)
    return (
      <>
        {summary} {jobId && <JobLink id={jobId} />}
      </>
    );
  return (
    <>
      {summary.slice(0, start)}
      <JobLink id={jobId} />
      {summary.slice(start + jobId.length)}
    </>
  );
}

export function AuditPage() {
  const { at, key, param } = useRoute();
  const list = (name: string): string[] =>
    param(name)
      .split(/[\s,]+/)
      .filter(Boolean);
  const answer = useQuery(key, async (call) => {
    const filter = {
      queue: param("queue"),
      node: param("node"),
      actor: param("actor"),
      kinds: list("kind"),
      requestId: param("request"),
    };
    const before = /^\d{1,15}$/.test(param("page")) ? BigInt(param("page")) : await beforePosition(at, call);
    const request = { jobs: { jobIds: list("job") }, filter, brief: true, fold: param("routine") === "" };
    const page = await api.log.listEvents({ ...request, beforePosition: before }, call);
    const listing = { noun: "events", queue: filter.queue, owner: filter.actor };
    return { ...page, unseen: await readUnseen(listing, call) };
  });
  return (
    <Page title="Audit">
      <div class="filters">
        <TextFilter name="job" label="Job" />
        <TextFilter name="queue" label="Queue" />
        <TextFilter name="node" label="Node" />
        <TextFilter name="actor" label="Actor" />
        <TextFilter name="kind" label="Kind" />
        <TextFilter name="request" label="Request id" />
        <ChoiceFilter
          name="routine"
          label="Routine events"
          choices={[
            ["", "Fold routine events"],
            ["all", "Every event"],
          ]}
        />
      </div>
      <Loaded answer={answer}>
        {({ entries, nextBeforePosition, unseen }) => (
          <Card>
            <Table
              rows={entries}
              keyOf={({ position }) => position}
              empty={
                <Empty title="No event matches" unseen={unseen}>
                  <a href={hrefTo("audit")}>Clear the filters</a>
                </Empty>
              }
              columns={{
                "#Position": ({ position }) => (
                  <a href={hrefTo("jobs", "", { at: String(position) })} title="See the jobs at this moment">
                    {String(position)}
                  </a>
                ),
                Time: ({ event }) => timeText(event?.time),
                Actor: ({ event }) => event?.actor,
                Kind: ({ kind }) => <span class="dim">{kind}</span>,
                "~What happened": (entry) => <Summary entry={entry} />,
              }}
            />
            {unseen && entries.length > 0 && <p class="remark">{unseen}</p>}
            <Pager next={nextBeforePosition > 0n ? String(nextBeforePosition) : ""} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
