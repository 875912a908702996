import { nodeKey } from "../../../../domain/capacity/state.js";
import { type Node, NodeState } from "../../../../gen/muster/v1/node_service_pb.js";
import type { RunningPod } from "../../../../gen/muster/v1/usage_service_pb.js";
import { gpuText, loadText } from "../../../client/wording/efficiency.js";
import {
  isTroubled,
  nodeNamed,
  reasonOf,
  soleUserText,
  stateOf,
  taintTexts,
} from "../../../client/wording/nodes.js";
import { timeText } from "../../../support/time.js";
import { bytesText, enumText } from "../../../support/words.js";
import { capitalized, numberText, resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Ago, Badge, Card, Empty, Facts, Loaded, Meter, Notice, Page, Span } from "../parts/basics.js";
import type { Gpu } from "../parts/gpus.js";
import { JobName, ReservationLink } from "../parts/links.js";
import { Pager, Table } from "../parts/table.js";
import { ResourceTiles } from "../parts/tiles.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { type NodeRow, nameOf, readNodes } from "./nodes.js";

function Holder({ pod }: { pod: RunningPod }) {
  return pod.jobId ? (
    <JobName {...pod} id={pod.jobId} />
  ) : (
    <span class="dim">A job that you may not watch</span>
  );
}

const POD_COLUMNS = {
  "No.": ({ number }: RunningPod) => number || "",
  Job: (pod: RunningPod) => <Holder pod={pod} />,
  Owner: ({ owner }: RunningPod) => owner,
};

function Trouble({ node }: { node: Node }) {
  if (!isTroubled(node)) return null;
  const [state, reason] = [stateOf(node), reasonOf(node)];
  const isSilent = node.state === NodeState.SILENT;
  return (
    <Notice tone={state === "unwell" || state === "lost" ? "bad" : "warn"}>
      <strong>
        {state === "ready" || state === "reserved"
          ? capitalized(reason)
          : `It is ${state}${reason && `: ${reason}`}`}
      </strong>
      {isSilent && <p>Its agent is not heard. It gets no new runs, and those on it may still be alive.</p>}
    </Notice>
  );
}

function Gpus({ gpus }: { gpus: readonly Gpu[] }) {
  return (
    <Card title="GPUs">
      <Table
        rows={gpus}
        keyOf={({ device }) => device.id}
        columns={{
          GPU: ({ device }) => <span title={device.id}>{device.index}</span>,
          State: ({ tone, text }) => <span class={`badge ${tone}`}>{text}</span>,
          Holder: ({ holder }) => holder && <Holder pod={holder} />,
          Owner: ({ holder }) => holder?.owner,
          Load: ({ load }) => load !== undefined && <Meter fraction={load}>{loadText(load)}</Meter>,
          "~Trouble": ({ trouble }) => capitalized(trouble),
        }}
      />
    </Card>
  );
}

function Running({ pods }: { pods: readonly RunningPod[] }) {
  return (
    <Card title="Jobs">
      <Table
        rows={pods}
        keyOf={(pod) => pods.indexOf(pod)}
        empty={<Empty title="No job holds anything here" />}
        columns={{
          ...POD_COLUMNS,
          "~Holds": ({ holds }) => resourcesText(holds),
          Uses: ({ use }) =>
            use?.cpus !== undefined &&
            `${numberText(use.cpus)} CPU · ${bytesText(Number(use.memoryBytes))} memory`,
          "#For": ({ startTime }) => <Span start={startTime} end={undefined} />,
        }}
      />
    </Card>
  );
}

function Earlier({ node }: { node: Node }) {
  const { at, key, param } = useRoute();
  const request = { node: nameOf(node), at, pageToken: param("page") };
  const answer = useQuery(key, (call) => api.usage.listEndedPods(request, call));
  const audit = <a href={hrefTo("audit", "", { node: nodeKey(request.node) })}>All that happened here</a>;
  return (
    <Card title="Earlier runs" actions={audit}>
      <Loaded answer={answer}>
        {({ pods, nextPageToken }) => (
          <>
            <Table
              rows={pods}
              keyOf={(pod) => pods.indexOf(pod)}
              empty={<Empty title="No run has ended here" />}
              columns={{
                ...POD_COLUMNS,
                GPUs: ({ gpus }) => gpus.map(gpuText).join(" "),
                "~Outcome": ({ exit }) =>
                  exit && (exit.cause ? capitalized(exit.message) : <Badge state="succeeded" />),
                "#Held for": ({ startTime, endTime }) => <Span start={startTime} end={endTime} />,
                "#Ended": ({ endTime }) => <Ago time={endTime} />,
              }}
            />
            <Pager next={nextPageToken} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function About({ node: { spec, cluster, reservation, changeTime, state } }: { node: Node }) {
  if (!spec) return null;
  const models = spec.devices.map(({ model, memoryBytes }) =>
    [model, memoryBytes > 0n && bytesText(Number(memoryBytes))].filter(Boolean).join(", "),
  );
  const facts = {
    Cluster: <a href={hrefTo("nodes", "", { cluster })}>{cluster}</a>,
    Host: spec.host,
    [`${capitalized(enumText(NodeState[state]))} since`]: timeText(changeTime),
    Leaves: timeText(spec.leaveTime),
    GPUs: [...new Set(models)].filter(Boolean),
    "GPU probe": spec.gpuProblem,
    Accelerator: spec.accelerator,
    Slice: spec.slice,
    Reservation: reservation && <ReservationLink fullName={reservation} />,
    "Only for": soleUserText(spec),
    Executor: spec.executor,
    Enforcement: spec.enforcement,
    Labels: Object.entries(spec.labels).map((pair) => pair.join("=")),
    Taints: taintTexts(spec),
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}

function NodeView({ row: { node, pods, gpus } }: { row: NodeRow }) {
  return (
    <>
      <Trouble node={node} />
      <div class="tiles">
        <ResourceTiles offered={node.spec?.resources ?? {}} holdings={[node.allocated]} />
      </div>
      <div class="columns">
        <div>
          {gpus.length > 0 && <Gpus gpus={gpus} />}
          <Running pods={pods} />
          <Earlier node={node} />
        </div>
        <About node={node} />
      </div>
    </>
  );
}

export function NodePage() {
  const { at, id, param } = useRoute();
  const named = nodeNamed(id);
  const answer = useQuery(param("at"), async (call) => {
    const [row, other] = named.name ? (await readNodes(named, at, call)).rows : [];
    if (!row) throw new Error(`there ${at ? "was" : "is"} no node "${id}"${at ? " at that moment" : ""}`);
    if (other) throw new Error(`more than one cluster has a node "${id}"`);
    return row;
  });
  return (
    <Page title={named.name || "Node"} beside={answer.data && <Badge state={stateOf(answer.data.node)} />}>
      <Loaded answer={answer}>{(row) => <NodeView row={row} />}</Loaded>
    </Page>
  );
}
