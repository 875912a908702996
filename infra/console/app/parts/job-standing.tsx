import { useContext } from "preact/hooks";
import { percentText, plural } from "../../../../domain/text.js";
import type { Explanation } from "../../../../gen/muster/v1/explanation_pb.js";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { leftText, limitText, listedState, runNotes, startText } from "../../../client/wording/jobs.js";
import { durationText, msOf, spanText } from "../../../support/time.js";
import { capitalized } from "../format.js";
import { Clock, Notice, toneOf } from "./basics.js";
import { Tile } from "./tiles.js";

interface Explained {
  readonly job: Job;
  /** Undefined in the past. */
  readonly explanation: Explanation | undefined;
}

function pointsOf(explanation: Explanation): string[] {
  const { holds, rejections, placeInQueue, readyJobs, share, fairShare, nodeCount, startTime } = explanation;
  const points = [
    startTime && `it should start ${startText(explanation)}`,
    ...holds.slice(1).map(({ message }) => `also, ${message}`),
    ...rejections.map(
      ({ nodes, message }) => `passed over: ${nodes} of ${plural(nodeCount, "node")} ${message}`,
    ),
    placeInQueue > 0 &&
      `it is number ${placeInQueue} of ${readyJobs} among its owner's ready jobs. Its queue holds ${percentText(share)} and has a fair share of ${percentText(fairShare)}`,
  ];
  return points.flatMap((point) => point || []);
}

/** Why the job waits, or how it ended. */
export function Why({ job, explanation }: Explained) {
  const summary = explanation?.summary ?? job.failure?.message;
  if (!summary) return null;
  const notes = job.endTime || job.state === JobState.QUEUED ? [] : runNotes(job.runs.at(-1));
  const points = [...(explanation ? pointsOf(explanation) : []), ...notes];
  // The details tell of earlier runs' failures, which under a success would read as its own.
  const details = job.state === JobState.SUCCEEDED ? [] : (explanation?.details ?? []);
  return (
    <Notice tone={toneOf(listedState(job))}>
      <strong>{capitalized(summary)}</strong>
      {points.length > 0 && (
        <ul>
          {points.map((point) => (
            <li key={point}>{capitalized(point)}.</li>
          ))}
        </ul>
      )}
      {details.length > 0 && <pre>{details.join("\n")}</pre>}
    </Notice>
  );
}

/** The times of a job that has not ended. */
export function Times({ job, explanation }: Explained) {
  const nowMs = useContext(Clock);
  const [run, start, limit] = [job.runs.at(-1), explanation?.startTime, limitText(job)];
  if (job.state === JobState.QUEUED) {
    const estimate =
      start && (msOf(start) > nowMs ? `in ${durationText(msOf(start) - nowMs)}` : "any moment");
    return (
      <div class="tiles">
        <Tile label="Waiting for" value={spanText(job.requeueTime ?? job.submitTime, undefined, nowMs)} />
        {explanation && <Tile label="Estimated start" value={estimate ?? "Unknown"} />}
      </div>
    );
  }
  if (job.endTime || !run?.startTime) return null;
  const ranMs = nowMs - msOf(run.startTime);
  return (
    <div class="tiles">
      <Tile label="Running for" value={durationText(ranMs)} />
      {limit ? (
        <Tile
          label="Time left"
          value={leftText(job, nowMs)}
          of={limit}
          fraction={ranMs / 1000 / job.timeLimitSeconds}
        />
      ) : (
        <Tile label="Time limit" value="None" />
      )}
    </div>
  );
}
