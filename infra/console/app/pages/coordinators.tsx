import { CoordinatorState } from "../../../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  type CoordinatorBarrier,
  type CoordinatorTask,
  TaskState,
} from "../../../../gen/muster/v1/coordinator_service_pb.js";
import { timeText } from "../../../support/time.js";
import { enumText } from "../../../support/words.js";
import { useQuery } from "../live.js";
import {
  Ago,
  Badge,
  Card,
  Empty,
  Facts,
  JobLink,
  Loaded,
  Meter,
  Notice,
  Page,
  Span,
  type Tone,
  toneOf,
} from "../parts/basics.js";
import { Pager, Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";

interface Cell {
  readonly index: number;
  readonly tone: Tone;
  readonly text: string;
}

function Grid({ cells, tasks }: { cells: readonly Cell[]; tasks: readonly CoordinatorTask[] }) {
  const kinds = new Map(cells.map(({ text, tone }) => [text, tone]));
  return (
    <div class="padded">
      <ul class="grid">
        {cells.map(({ index, tone, text }) => {
          const title = `${tasks[index]?.name}: ${text}`;
          return (
            <li key={index} class={tone} title={title} aria-label={title}>
              {index}
            </li>
          );
        })}
      </ul>
      <ul class="legend">
        {[...kinds].map(([text, tone]) => (
          <li key={text}>
            <i class={tone} />
            {cells.filter((cell) => cell.text === text).length} {text}
          </li>
        ))}
      </ul>
    </div>
  );
}

function cellOf({ state, trouble, waitingAt }: CoordinatorTask, index: number): Cell {
  if (trouble && state === TaskState.FAILED) return { index, tone: "bad", text: "at fault" };
  if (trouble) return { index, tone: "warn", text: "keeping others waiting" };
  if (waitingAt.length > 0) return { index, tone: "busy", text: "at a barrier" };
  if (state === TaskState.FAILED) return { index, tone: "idle", text: "ended by another's failure" };
  return { index, tone: toneOf(TaskState[state] ?? ""), text: enumText(TaskState[state]) };
}

function Barrier({ barrier, tasks }: { barrier: CoordinatorBarrier; tasks: readonly CoordinatorTask[] }) {
  const { title, arrived, missing, cameLate, blames, openTime, endTime } = barrier;
  const cells = [
    ...arrived.map((index): Cell => ({ index, tone: "busy", text: "arrived" })),
    ...missing.map(
      (index): Cell => ({
        index,
        tone: "warn",
        text: cameLate.includes(index) ? "came late" : "missing",
      }),
    ),
  ];
  const status = (
    <>
      <span class="dim">
        {endTime ? "Failed after" : "Open for"} <Span start={openTime} end={endTime} />
      </span>
      <Badge state={endTime ? "failed" : "waiting"} />
    </>
  );
  return (
    <Card title={title.charAt(0).toUpperCase() + title.slice(1)} actions={status}>
      <Grid cells={cells.sort((a, b) => a.index - b.index)} tasks={tasks} />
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
    Job: run && <JobLink id={run.jobId} />,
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
            <Grid cells={tasks.map(cellOf)} tasks={tasks} />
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
      title="Coordinator"
      beside={answer.data && <Badge state={CoordinatorState[answer.data.state]} />}
      presentOnly
    >
      <Loaded answer={answer}>{(coordinator) => <Ranks coordinator={coordinator} />}</Loaded>
    </Page>
  );
}

export function CoordinatorsPage() {
  const pageToken = useRoute().param("page");
  const answer = useQuery(pageToken, (call) =>
    api.coordinators.listCoordinators({ includeEnded: true, pageToken }, call),
  );
  return (
    <Page title="Coordinators" presentOnly>
      <Loaded answer={answer}>
        {({ coordinators, nextPageToken }) => (
          <Card>
            <Table
              rows={coordinators}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No coordinators yet" command="muster run --jax --gang 4 -- python train.py">
                  Each run of a JAX gang gets one, which follows its ranks and barriers.
                </Empty>
              }
              columns={{
                Coordinator: ({ id }) => (
                  <a class="mono" href={hrefTo("coordinators", id)}>
                    {id}
                  </a>
                ),
                State: ({ state }) => <Badge state={CoordinatorState[state]} />,
                Owner: ({ owner }) => owner,
                Connected: ({ connectedCount, taskCount }) => (
                  <Meter fraction={connectedCount / taskCount}>
                    {connectedCount} / {taskCount}
                  </Meter>
                ),
                "~First failure": ({ blame }) => <span class="dim">{blame?.message}</span>,
                "#Created": ({ createTime }) => <Ago time={createTime} />,
              }}
            />
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
