import type { Job, Run, RunPod } from "../../../../gen/muster/v1/job_service_pb.js";
import { bytesText } from "../../../support/words.js";
import { capitalized } from "../format.js";
import { Badge, Card, Span } from "./basics.js";
import { NodeLink } from "./links.js";
import { Table } from "./table.js";

const MAX_ROWS = 64;

function More({ count }: { count: number }) {
  return count > MAX_ROWS ? <p class="remark">And {count - MAX_ROWS} more.</p> : null;
}

function Outcome({ exit, start, outOfContact }: RunPod) {
  if (exit) return exit.cause ? capitalized(exit.message) : <Badge state="succeeded" />;
  return <Badge state={outOfContact ? "out-of-contact" : start ? "running" : "pending"} />;
}

export function Runs({ job }: { job: Job }) {
  const pods = job.runs.toReversed().flatMap((run) => run.pods.map((pod) => ({ run, pod })));
  return (
    <Card title="Runs">
      <Table
        rows={pods.slice(0, MAX_ROWS)}
        keyOf={({ run, pod }) => `${run.id}/${pod.rank}`}
        columns={{
          Run: ({ run }) => run.attempt,
          Rank: ({ pod }) => pod.rank,
          Node: ({ pod }) => <NodeLink node={pod.node} />,
          "#Ran for": ({ run, pod }) => <Span start={run.startTime} end={pod.endTime ?? run.endTime} />,
          "#Peak memory": ({ pod: { exit } }) =>
            exit?.peakMemoryBytes ? bytesText(Number(exit.peakMemoryBytes)) : "",
          "~Outcome": ({ pod }) => Outcome(pod),
        }}
      />
      <More count={pods.length} />
    </Card>
  );
}

/** What srun has started in the run, the latest first. */
export function Steps({ run }: { run: Run }) {
  if (run.steps.length === 0) return null;
  return (
    <Card title="Steps">
      <Table
        rows={run.steps.slice(-MAX_ROWS).reverse()}
        keyOf={({ id }) => id}
        columns={{
          Step: ({ id }) => id,
          Name: ({ name }) => name,
          "#Tasks": ({ tasks }) => tasks,
          "#Nodes": ({ pods }) => pods.length,
          "#Ran for": ({ startTime, endTime }) => <Span start={startTime} end={endTime ?? run.endTime} />,
          "~Outcome": ({ exitCode }) => {
            if (exitCode === undefined) return run.endTime ? "Ended with its run" : <Badge state="running" />;
            return exitCode === 0 ? <Badge state="succeeded" /> : `Exited with code ${exitCode}`;
          },
        }}
      />
      <More count={run.steps.length} />
    </Card>
  );
}
