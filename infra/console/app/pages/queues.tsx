import { percentText, secondsText } from "../../../../domain/text.js";
import type { Queue } from "../../../../gen/muster/v1/queue_pb.js";
import type { ListQueuesResponse } from "../../../../gen/muster/v1/queue_service_pb.js";
import { classLimitTexts, limitsText, ownLimitsText } from "../../../client/wording/queues.js";
import { numberText, resourcesIn, resourcesText, sum } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Empty, Loaded, Meter, Page } from "../parts/basics.js";
import { ShareChart } from "../parts/share-chart.js";
import { Table } from "../parts/table.js";
import { ResourceTiles, Tile } from "../parts/tiles.js";
import { hrefTo, useRoute } from "../route.js";
import { api, visitor } from "../session.js";

function limitsOf(queue: Queue): string {
  const { maxTimeSeconds, idleGpuSeconds } = queue;
  const each = limitsText(queue.userLimits);
  const limits = [
    ownLimitsText(queue),
    each && `${each} for each owner`,
    ...classLimitTexts(queue),
    maxTimeSeconds > 0 && `${secondsText(maxTimeSeconds)} a run`,
    idleGpuSeconds > 0 && `${secondsText(idleGpuSeconds)} with idle GPUs`,
  ];
  return limits.filter(Boolean).join(" · ");
}

function QueueTable({ queues }: Pick<ListQueuesResponse, "queues">) {
  return (
    <Card>
      <Table
        rows={queues}
        keyOf={({ queue }) => queue?.name ?? ""}
        empty={
          <Empty title="No queues" command={visitor().role === "admin" && "muster queue create research"} />
        }
        columns={{
          Queue: ({ queue }) => (
            <>
              <a href={hrefTo("jobs", "", { queue: queue?.name })}>{queue?.name}</a>{" "}
              {queue?.cordoned && <Badge state="cordoned" />}
            </>
          ),
          "#Active": ({ activeJobs }) => numberText(activeJobs),
          "#Queued": ({ queuedJobs }) => numberText(queuedJobs),
          Share: ({ share, fairShare }) => (
            <Meter fraction={share} mark={fairShare}>
              {percentText(share)}
            </Meter>
          ),
          "#Fair share": ({ fairShare }) => (fairShare ? percentText(fairShare) : "–"),
          "#Factor": ({ queue }) => queue?.priorityFactor,
          "~Holds": ({ allocated }) => resourcesText(allocated),
          "~Limits": ({ queue }) => queue && limitsOf(queue),
        }}
      />
      <p class="remark">
        A queue's <strong>share</strong> is the largest fraction that it holds of any one resource. Its{" "}
        <strong>fair share</strong> is its part among the queues that have work, each weighing 1 / factor.
      </p>
    </Card>
  );
}

export function QueuesPage() {
  const { at, param } = useRoute();
  const answer = useQuery(param("at"), (call) => api.queues.listQueues({ at }, call));
  return (
    <Page title="Queues">
      <Loaded answer={answer}>
        {({ queues, capacity }) => (
          <>
            <div class="tiles">
              <Tile label="Active jobs" value={numberText(sum(queues, (each) => each.activeJobs))} />
              <Tile label="Queued jobs" value={numberText(sum(queues, (each) => each.queuedJobs))} />
              <ResourceTiles offered={capacity} holdings={queues.map(({ allocated }) => allocated)} />
            </div>
            <ShareChart resources={resourcesIn(capacity)} />
            <QueueTable queues={queues} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
