import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren } from "preact";
import { CPU, GPU, MEMORY } from "../../../../domain/capacity/resources.js";
import { percentText } from "../../../../domain/text.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import type { Node } from "../../../../gen/muster/v1/node_service_pb.js";
import type { QueueStatus } from "../../../../gen/muster/v1/queue_service_pb.js";
import { durationOf } from "../../../client/times.js";
import { msOf } from "../../../support/time.js";
import { amountIn, amountText, numberText, resourceLabel, resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Empty, Loaded, Meter, Page } from "../parts/basics.js";
import { ShareChart } from "../parts/share-chart.js";
import { ChoiceFilter, Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { isPresent } from "./nodes.js";

const HOUR_MS = 3_600_000;
const STEPS = 120;
const PERIODS = [
  ["5m", "5 minutes"],
  ["", "1 hour"],
  ["6h", "6 hours"],
  ["1d", "1 day"],
  ["7d", "7 days"],
  ["30d", "30 days"],
] as const;

function sum<Item>(items: readonly Item[], of: (item: Item) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

function Tile({
  label,
  value,
  of,
  children,
}: {
  label: string;
  value: string;
  of?: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="card tile">
      <span class="dim">{label}</span>
      <strong>
        {value} {of && <small>of {of}</small>}
      </strong>
      {children}
    </div>
  );
}

function Totals({ queues, nodes }: { queues: readonly QueueStatus[]; nodes: readonly Node[] }) {
  return (
    <div class="tiles">
      <Tile label="Active jobs" value={numberText(sum(queues, (each) => each.activeJobs))} />
      <Tile label="Queued jobs" value={numberText(sum(queues, (each) => each.queuedJobs))} />
      <Tile label="Nodes" value={numberText(nodes.length)} />
      {[GPU, CPU, MEMORY].map((name) => {
        const held = sum(nodes, ({ allocated }) => amountIn(allocated, name));
        const offered = sum(nodes, ({ spec }) => amountIn(spec?.resources, name));
        return (
          offered > 0 && (
            <Tile
              key={name}
              label={resourceLabel(name)}
              value={amountText(name, held)}
              of={amountText(name, offered)}
            >
              <Meter fraction={held / offered} />
            </Tile>
          )
        );
      })}
    </div>
  );
}

/** A young log fills the chart, rather than a sliver at its edge. */
async function readHistory(at: Moment | undefined, periodMs: number, call: { signal: AbortSignal }) {
  const { time, firstTime } = await api.log.locateMoment({ at }, call);
  const endTime = at && (at.at.case === "time" ? at.at.value : time);
  const endMs = endTime ? msOf(endTime) : Date.now();
  const startMs = Math.min(endMs - STEPS * 100, Math.max(endMs - periodMs, firstTime ? msOf(firstTime) : 0));
  return api.usage.getShareHistory({ startTime: timestampFromMs(startMs), endTime, steps: STEPS }, call);
}

export function QueuesPage() {
  const { at, key, param } = useRoute();
  const listing = useQuery(key, (call) =>
    Promise.all([api.queues.listQueues({ at }, call), api.nodes.listNodes({ at }, call)]),
  );
  const history = useQuery(key, (call) => readHistory(at, durationOf(param("period")) ?? HOUR_MS, call));
  return (
    <Page title="Queues">
      <Loaded answer={listing}>
        {([{ queues }, { nodes }]) => (
          <>
            <Totals queues={queues} nodes={nodes.filter(isPresent)} />
            <Card
              title="Share against fair share"
              actions={<ChoiceFilter name="period" label="Period" choices={PERIODS} />}
            >
              <Loaded answer={history}>{(data) => <ShareChart history={data} />}</Loaded>
            </Card>
            <Card>
              <Table
                rows={queues}
                keyOf={({ queue }) => queue?.name ?? ""}
                empty={<Empty title="No queues" command="muster queue create research" />}
                columns={{
                  Queue: ({ queue }) => (
                    <>
                      <a href={hrefTo("jobs", "", { queue: queue?.name })}>{queue?.name}</a>{" "}
                      {queue?.cordoned && <Badge state="cordoned" />}
                    </>
                  ),
                  "#Factor": ({ queue }) => queue?.priorityFactor,
                  "#Active": ({ activeJobs }) => numberText(activeJobs),
                  "#Queued": ({ queuedJobs }) => numberText(queuedJobs),
                  Share: ({ share, fairShare }) => (
                    <Meter fraction={share} mark={fairShare}>
                      {percentText(share)}
                    </Meter>
                  ),
                  "#Fair share": ({ fairShare }) => (fairShare ? percentText(fairShare) : "–"),
                  "~Holds": ({ allocated }) => <span class="dim">{resourcesText(allocated)}</span>,
                }}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
