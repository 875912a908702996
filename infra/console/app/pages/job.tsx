import { useState } from "preact/hooks";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import type { ListEventsResponse } from "../../../../gen/muster/v1/log_service_pb.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import { dependencyText, limitText, listedState } from "../../../client/wording/jobs.js";
import { timeText } from "../../../support/time.js";
import { pairsText, shellWord } from "../../../support/words.js";
import { resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Facts, Loaded, Page } from "../parts/basics.js";
import { Runs, Steps } from "../parts/job-runs.js";
import { JobShell, type ShellTarget } from "../parts/job-shell.js";
import { Times, Why } from "../parts/job-standing.js";
import { JobSetLink, ReservationLink } from "../parts/links.js";
import { Output } from "../parts/output.js";
import { Steering } from "../parts/steering.js";
import { UseCharts } from "../parts/use-charts.js";
import { hrefTo, hrefWith, useRoute } from "../route.js";
import { api } from "../session.js";
import { beforePosition } from "./audit.js";
import { nameOf } from "./jobs.js";

/** Its first group tells a GPU from the others. */
const GPU_UUID = /(?:GPU )?(GPU-[\da-f]{8})[-\da-f]{28}/g;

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

function About({ job }: { job: Job }) {
  const { spec, queue, owner } = job;
  const pod = spec?.pods[0];
  const container = pod?.containers[0];
  const command = [...(container?.command ?? []), ...(container?.args ?? [])].map(shellWord).join(" ");
  const facts = {
    Number: job.number,
    Id: <span class="mono">{job.id}</span>,
    Queue: <a href={hrefTo("jobs", "", { queue })}>{queue}</a>,
    "Job set": <JobSetLink {...job} />,
    Owner: <a href={hrefTo("jobs", "", { owner })}>{owner}</a>,
    Priority: job.priority,
    Class: spec?.priorityClass,
    Command: command && <span class="mono">{command}</span>,
    Image: container?.image,
    Requests:
      pod &&
      `${spec.pods.length > 1 ? `${spec.pods.length} ranks, each ` : ""}${resourcesText(pod.requests)}`,
    Cluster: spec?.cluster,
    Reservation: spec?.reservation && <ReservationLink fullName={spec.reservation} />,
    "Time limit": limitText(job),
    Retries: spec?.retries || "",
    After: spec?.after.map(dependencyText),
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

function Timeline({ job, timeline }: { job: Job; timeline: ListEventsResponse }) {
  const firstRank = job.runs.at(-1)?.pods[0]?.rank ?? 0;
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
                .replace(`job ${job.id}`, "it")
                .replace(/^pod (\d+)/, (_, pod) => `rank ${firstRank + Number(pod)}`)
                .replace(GPU_UUID, "$1…")}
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
  // The shell is kept outside the answer, which goes whenever the moment changes.
  const [shell, setShell] = useState<ShellTarget>();
  const shown = answer.data?.job;
  return (
    <Page
      title={shown ? nameOf(shown) : "Job"}
      beside={shown && <Badge state={listedState(shown)} />}
      actions={shown && !at && <Steering jobs={[shown]} />}
    >
      {shell && <JobShell {...shell} onClose={() => setShell(undefined)} />}
      <Loaded answer={answer}>
        {({ job, timeline, explanation }) => (
          <>
            <Why job={job} explanation={explanation} />
            <div class="columns">
              <div>
                {job.runs.length > 0 && !at && <Output job={job} onShell={shell ? undefined : setShell} />}
                {job.runs.length > 0 && <UseCharts job={job} />}
                {job.runs.slice(-1).map((run) => (
                  <Steps key={run.id} run={run} />
                ))}
                {job.runs.length > 0 && <Runs job={job} />}
                <Timeline job={job} timeline={timeline} />
              </div>
              <div>
                <Times job={job} explanation={explanation} />
                <About job={job} />
              </div>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
