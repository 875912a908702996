import { lossText } from "../../../../domain/tf-data/losses.js";
import { TfDataSharding } from "../../../../gen/muster/v1/tf_data_pb.js";
import {
  type TfDataIteration,
  TfDataIterationState,
  type TfDataProgress,
  TfDataTaskState,
} from "../../../../gen/muster/v1/tf_data_service_pb.js";
import { timeText } from "../../../support/time.js";
import { enumText } from "../../../support/words.js";
import { numberText } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Empty, Facts, Loaded, Meter, Notice, Page, Span } from "../parts/basics.js";
import { Pager, Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";

const titleOf = ({ job, jobId, repetition }: TfDataIteration): string =>
  `${job?.name || `Job ${jobId}`}, epoch ${repetition}`;
const shardingOf = ({ job }: TfDataIteration): string => enumText(TfDataSharding[job?.sharding ?? 0]);

function Splits({ progress: { position, count } }: { progress: TfDataProgress }) {
  if (count === undefined) return <>{numberText(position)}</>;
  return (
    <Meter fraction={Number(position) / Number(count)}>
      {numberText(position)} / {numberText(count)}
    </Meter>
  );
}

function Iteration({ iteration }: { iteration: TfDataIteration }) {
  const { job, reason, progress, tasks } = iteration;
  const facts = {
    Iteration: String(iteration.iterationId),
    Dataset: job?.datasetId,
    Sharding: shardingOf(iteration),
    Consumers: job?.consumers ? String(job.consumers) : "",
    Trainers: iteration.clientCount,
    Protocol: iteration.legacy ? "legacy" : "current",
    Started: timeText(iteration.startTime),
    Ended: timeText(iteration.endTime),
  };
  return (
    <>
      {reason && (
        <Notice tone="bad">
          <strong>{reason}</strong>
        </Notice>
      )}
      <div class="columns">
        <div>
          {progress.length > 0 && (
            <Card title="Splits">
              <Table
                rows={progress}
                keyOf={(each) => progress.indexOf(each)}
                columns={{
                  Source: ({ op }) => op,
                  "Given out": (each) => <Splits progress={each} />,
                  "#Pass": ({ repetition }) => String(repetition + 1n),
                  "#In all": ({ issued }) => numberText(issued),
                }}
              />
            </Card>
          )}
          <Card title="Workers">
            <Table
              rows={tasks}
              keyOf={({ taskId }) => taskId}
              empty={<Empty title="No worker has taken part" />}
              columns={{
                Worker: ({ workerAddress }) => workerAddress,
                State: ({ state }) => <Badge state={TfDataTaskState[state]} />,
                "~Notes": ({ lossCause, splitsLost }) => (
                  <span class="dim">{lossCause ? `It ${lossText(lossCause, splitsLost)}` : ""}</span>
                ),
              }}
            />
          </Card>
        </div>
        <Card title="Details">
          <Facts facts={facts} />
        </Card>
      </div>
    </>
  );
}

export function IterationPage() {
  const { id } = useRoute();
  const answer = useQuery(id, async (call) => {
    if (!/^\d{1,15}$/.test(id)) throw new Error(`there is no iteration "${id}"`);
    return api.tfData.getTfDataIteration({ iterationId: BigInt(id) }, call);
  });
  const { data } = answer;
  return (
    <Page
      title={data ? titleOf(data) : "Iteration"}
      beside={data && <Badge state={TfDataIterationState[data.state]} />}
      presentOnly
    >
      <Loaded answer={answer}>{(iteration) => <Iteration iteration={iteration} />}</Loaded>
    </Page>
  );
}

export function IterationsPage() {
  const pageToken = useRoute().param("page");
  const answer = useQuery(pageToken, (call) => api.tfData.listTfDataIterations({ pageToken }, call));
  return (
    <Page title="tf.data" presentOnly>
      <Loaded answer={answer}>
        {({ iterations, nextPageToken }) => (
          <Card>
            <Table
              rows={iterations}
              keyOf={({ iterationId }) => iterationId}
              empty={
                <Empty title="No iterations yet">
                  A server that is started with <span class="mono">--tf-data HOST:PORT</span> is a dispatcher.
                  Point TensorFlow's workers and trainers at it, and each epoch shows here.
                </Empty>
              }
              columns={{
                Iteration: (each) => (
                  <a href={hrefTo("tf-data", String(each.iterationId))}>{titleOf(each)}</a>
                ),
                State: ({ state }) => <Badge state={TfDataIterationState[state]} />,
                Sharding: shardingOf,
                Splits: ({ progress: [first] }) => first && <Splits progress={first} />,
                "#Trainers": ({ clientCount }) => clientCount,
                "#Workers": ({ workerCount }) => workerCount,
                "#Losses": ({ lossCount }) => lossCount,
                "#Ran for": ({ startTime, endTime }) => <Span start={startTime} end={endTime} />,
              }}
            />
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
