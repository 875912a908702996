import { percentText, plural } from "../../../../domain/text.js";
import type { Explanation } from "../../../../gen/muster/v1/explanation_pb.js";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import type { ListEventsResponse } from "../../../../gen/muster/v1/log_service_pb.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { timeText } from "../../../support/time.js";
import { bytesText, pairsText, shellWord } from "../../../support/words.js";
import { resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Facts, Loaded, Notice, Page, Span, toneOf } from "../parts/basics.js";
import { Output } from "../parts/output.js";
import { Steering } from "../parts/steering.js";
import { Table } from "../parts/table.js";
import { hrefTo, hrefWith, useRoute } from "../route.js";
import { api } from "../session.js";
import { beforePosition } from "./audit.js";
import { nameOf } from "./jobs.js";

const MAX_PODS_SHOWN = 64;

async function readJob(jobId: string, at: Moment | undefined, call: { signal: AbortSignal }) {
  const job = await api.jobs.getJob({ jobId, at }, call);
  const request = {
    jobs: { jobIds: [job.id] },
    brief: true,
    fold: true,
    beforePosition: await beforePosition(at, call),
  };
  const [timeline, explained] = await Promise.all([
    api.log.listEvents(request, call),
    at ? undefined : api.jobs.explainJob({ jobId }, call),
  ]);
  return { job, timeline, explanation: explained?.explanation };
}

function Why({ job, explanation }: { job: Job; explanation: Explanation | undefined }) {
  const tone = toneOf(JobState[job.state] ?? "");
  if (!explanation)
    return job.failure ? (
      <Notice tone={tone}>
        <strong>{job.failure.message}</strong>
      </Notice>
    ) : null;
  const { summary, holds, rejections, details, placeInQueue, readyJobs, share, fairShare, nodeCount } =
    explanation;
  const points = [
    ...holds.slice(1).map(({ message }) => `Also, ${message}.`),
    ...rejections.map(
      ({ nodes, message }) => `Passed over: ${nodes} of ${plural(nodeCount, "node")} ${message}.`,
    ),
    ...(placeInQueue > 0
      ? [
          `It is number ${placeInQueue} of ${readyJobs} in its queue, which holds ${percentText(share)} and is entitled to ${percentText(fairShare)}.`,
        ]
      : []),
  ];
  return (
    <Notice tone={tone}>
      <strong>{summary}</strong>
      {points.length > 0 && (
        <ul>
          {points.map((point) => (
            <li key={point}>{point}</li>
          ))}
        </ul>
      )}
      {details.length > 0 && <pre>{details.join("\n")}</pre>}
    </Notice>
  );
}

function About({ job }: { job: Job }) {
  const { spec, queue, jobSet, owner } = job;
  const pod = spec?.pods[0];
  const container = pod?.containers[0];
  const command = [...(container?.command ?? []), ...(container?.args ?? [])].map(shellWord).join(" ");
  const facts = {
    Id: <span class="mono">{job.id}</span>,
    Queue: <a href={hrefTo("jobs", "", { queue })}>{queue}</a>,
    "Job set": <a href={hrefTo("jobs", "", { queue, set: jobSet })}>{jobSet}</a>,
    Owner: <a href={hrefTo("jobs", "", { owner })}>{owner}</a>,
    Priority: job.priority,
    Class: spec?.priorityClass,
    Command: command && <span class="mono">{command}</span>,
    Image: container?.image,
    Requests:
      pod &&
      `${spec.pods.length > 1 ? `${spec.pods.length} ranks, each ` : ""}${resourcesText(pod.requests)}`,
    Cluster: spec?.cluster,
    Reservation: spec?.reservation,
    Labels: pairsText(spec?.labels ?? {}),
    Coordinator: spec?.jax && job.runs.length > 0 && (
      <a href={hrefTo("coordinators", job.id)}>Ranks and barriers</a>
    ),
    Submitted: timeText(job.submitTime),
    Ended: timeText(job.endTime),
    "Exit code": job.exitCode,
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}

function Runs({ job }: { job: Job }) {
  const pods = job.runs.toReversed().flatMap((run) => run.pods.map((pod) => ({ run, ...pod })));
  return (
    <Card title="Runs">
      <Table
        rows={pods.slice(0, MAX_PODS_SHOWN)}
        keyOf={({ run, rank }) => `${run.id}/${rank}`}
        columns={{
          "#Run": ({ run }) => run.attempt,
          "#Rank": ({ rank }) => rank,
          Node: ({ node }) => `${node?.cluster}/${node?.name}`,
          "#Ran for": ({ run }) => <Span start={run.startTime} end={run.endTime} />,
          "#Peak memory": ({ exit }) =>
            exit?.peakMemoryBytes ? bytesText(Number(exit.peakMemoryBytes)) : "–",
          "~Outcome": ({ start, exit }) =>
            exit?.cause ? exit.message : <Badge state={exit ? "succeeded" : start ? "running" : "pending"} />,
        }}
      />
      {pods.length > MAX_PODS_SHOWN && <p class="remark">And {pods.length - MAX_PODS_SHOWN} more.</p>}
    </Card>
  );
}

function Timeline({ job, timeline }: { job: Job; timeline: ListEventsResponse }) {
  const all = timeline.nextBeforePosition > 0n && (
    <a href={hrefTo("audit", "", { job: job.id })}>Earlier events</a>
  );
  return (
    <Card title="Timeline" actions={all}>
      <ol class="timeline">
        {timeline.entries.toReversed().map(({ position, summary, event }) => (
          <li key={String(position)}>
            <span>
              {summary
                .replace(` of job ${job.id}`, "")
                .replace(new RegExp(`^job ${job.id}:? `), "")
                .replace(`job ${job.id}`, "it")}
            </span>
            <small>
              <a href={hrefWith({ at: String(position) })} title="See the job at this moment">
                {timeText(event?.time)}
              </a>{" "}
              · {event?.actor}
            </small>
          </li>
        ))}
      </ol>
    </Card>
  );
}

export function JobPage() {
  const { at, id, param } = useRoute();
  const answer = useQuery(`${id} ${param("at")}`, (call) => readJob(id, at, call));
  const shown = answer.data?.job;
  return (
    <Page
      title={shown ? nameOf(shown) : "Job"}
      beside={shown && <Badge state={JobState[shown.state]} />}
      actions={shown && !at && <Steering jobs={[shown]} />}
    >
      <Loaded answer={answer}>
        {({ job, timeline, explanation }) => (
          <>
            <Why job={job} explanation={explanation} />
            <div class="columns">
              <div>
                {job.runs.length > 0 && !at && <Output job={job} />}
                {job.runs.length > 0 && <Runs job={job} />}
                <Timeline job={job} timeline={timeline} />
              </div>
              <About job={job} />
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
