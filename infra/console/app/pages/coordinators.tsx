import { CoordinatorState } from "../../../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  type CoordinatorBarrier,
  type CoordinatorTask,
  TaskState,
} from "../../../../gen/muster/v1/coordinator_service_pb.js";
import { timeText } from "../../../support/time.js";
import { enumText } from "../../../support/words.js";
import { capitalized } from "../format.js";
import { useQuery } from "../live.js";
import {
  Ago,
  Badge,
  Card,
  Empty,
  Facts,
  Loaded,
  Meter,
  Notice,
  Page,
  Span,
  type Tone,
  toneOf,
} from "../parts/basics.js";
import { Grid, Legend } from "../parts/grid.js";
import { JobLink } from "../parts/links.js";
import { Pager, Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { readUnseen } from "../unseen.js";

type Standing = readonly [Tone, string];

function standingOf({ state, trouble, waitingAt }: CoordinatorTask): Standing {
  if (trouble && state === TaskState.FAILED) return ["bad", "at fault"];
  if (trouble) return ["warn", "keeping others waiting"];
  if (waitingAt.length > 0) return ["busy", "at a barrier"];
  if (state === TaskState.FAILED) return ["idle", "ended by another's failure"];
  return [toneOf(TaskState[state] ?? ""), enumText(TaskState[state])];
}

/** `standings` is by a task's index, and leaves out those that take no part. */
function TaskGrid({
  tasks,
  standings,
}: {
  tasks: readonly CoordinatorTask[];
  standings: ReadonlyMap<number, Standing>;
}) {
  const cells = [...standings]
    .sort(([a], [b]) => a - b)
    .map(([mark, [tone, text]]) => ({ mark, name: tasks[mark]?.name ?? "", tone, text }));
  return (
    <div class="padded">
      <Grid cells={cells} />
      <Legend cells={cells} />
    </div>
  );
}

function titleOf({ run, jobName, jobNumber }: Coordinator): string | undefined {
  return run && `${jobName || `Job ${jobNumber}`}, run ${run.attempt}`;
}

function Barrier({ barrier, tasks }: { barrier: CoordinatorBarrier; tasks: readonly CoordinatorTask[] }) {
  const { title, arrived, missing, cameLate, blames, openTime, endTime } = barrier;
  const standings = new Map<number, Standing>();
  for (const index of arrived) standings.set(index, ["busy", "arrived"]);
  for (const index of missing) standings.set(index, ["warn", "missing"]);
  for (const index of cameLate) standings.set(index, ["warn", "came late"]);
  const status = (
    <>
      <span class="dim">
        {endTime ? "Failed after" : "Open for"} <Span start={openTime} end={endTime} />
      </span>
      <Badge state={endTime ? "failed" : "waiting"} />
    </>
  );
  return (
    <Card title={capitalized(title)} actions={status}>
      <TaskGrid tasks={tasks} standings={standings} />
      {blames.map(({ message }) => (
        <p key={message} class="remark">
          {message}
        </p>
      ))}
    </Card>
  );
}

function Ranks({ coordinator }: { coordinator: Coordinator }) {
  const { id, blame, tasks, barriers, run, owner, address, createTime, endTime } = coordinator;
  const troubled = tasks.filter(({ trouble }) => trouble);
  const facts = {
    Id: <span class="mono">{id}</span>,
    Job: run && <JobLink id={run.jobId}>{`${coordinator.jobNumber} ${coordinator.jobName}`}</JobLink>,
    Run: run?.attempt,
    Owner: owner,
    Address: address,
    Created: timeText(createTime),
    Ended: timeText(endTime),
  };
  return (
    <>
      {blame && (
        <Notice tone="bad">
          <strong>{blame.message}</strong>
        </Notice>
      )}
      <div class="columns">
        <div>
          <Card title="Ranks">
            <TaskGrid tasks={tasks} standings={new Map(tasks.map(standingOf).entries())} />
            <Table
              rows={troubled}
              keyOf={({ name }) => name}
              columns={{
                Rank: ({ name }) => name,
                "Last heard": ({ lastHeardTime }) => <Ago time={lastHeardTime} />,
                "~Trouble": ({ message }) => message,
              }}
            />
          </Card>
          {barriers.toReversed().map((barrier) => (
            <Barrier key={barrier.title} barrier={barrier} tasks={tasks} />
          ))}
          {barriers.length === 0 && (
            <Card title="Barriers">
              <Empty title="No barrier is open, and none has failed" />
            </Card>
          )}
        </div>
        <Card title="Details">
          <Facts facts={facts} />
        </Card>
      </div>
    </>
  );
}

export function CoordinatorPage() {
  const { id } = useRoute();
  const answer = useQuery(id, (call) => api.coordinators.getCoordinator({ id }, call));
  return (
    <Page
      title={(answer.data && titleOf(answer.data)) ?? "Coordinator"}
      beside={answer.data && <Badge state={CoordinatorState[answer.data.state]} />}
      presentOnly
    >
      <Loaded answer={answer}>{(coordinator) => <Ranks coordinator={coordinator} />}</Loaded>
    </Page>
  );
}

export function CoordinatorsPage() {
  const pageToken = useRoute().param("page");
  const answer = useQuery(pageToken, async (call) => {
    const page = await api.coordinators.listCoordinators({ includeEnded: true, pageToken }, call);
    return {
      ...page,
      unseen: await readUnseen({ noun: "coordinators" }, call),
    };
  });
  return (
    <Page title="Coordinators" presentOnly>
      <Loaded answer={answer}>
        {({ coordinators, nextPageToken, unseen }) => (
          <Card>
            <Table
              rows={coordinators}
              keyOf={({ id }) => id}
              empty={
                <Empty
                  title="No coordinators yet"
                  command="muster run --detach --jax --gang 2 -- echo hello"
                  unseen={unseen}
                >
                  Each run of a JAX gang gets one, which follows its ranks and barriers.
                </Empty>
              }
              columns={{
                Coordinator: ({ id, run, jobName }) => (
                  <a class={run && jobName ? "" : "mono"} href={hrefTo("coordinators", id)}>
                    {jobName || id}
                  </a>
                ),
                Job: ({ run, jobNumber }) => run && <JobLink id={run.jobId}>{jobNumber}</JobLink>,
                Run: ({ run }) => run?.attempt,
                State: ({ state }) => <Badge state={CoordinatorState[state]} />,
                Owner: ({ owner }) => owner,
                Connected: ({ connectedCount, taskCount }) => (
                  <Meter fraction={connectedCount / taskCount}>
                    {connectedCount} / {taskCount}
                  </Meter>
                ),
                "~First failure": ({ blame }) => blame?.message,
                "#Created": ({ createTime }) => <Ago time={createTime} />,
              }}
            />
            {unseen && coordinators.length > 0 && <p class="remark">{unseen}</p>}
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
