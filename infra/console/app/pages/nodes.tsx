import { useMemo } from "preact/hooks";
import { nodeKey } from "../../../../domain/capacity/state.js";
import type { Moment } from "../../../../gen/muster/v1/moment_pb.js";
import type { ListNodesRequest, Node } from "../../../../gen/muster/v1/node_service_pb.js";
import { nodeNamed, reasonOf, stateOf } from "../../../client/wording/nodes.js";
import { capitalized, resourceLabel, resourcesShown } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Empty, Loaded, Page } from "../parts/basics.js";
import { GpuRow, gpusOf } from "../parts/gpus.js";
import { Legend } from "../parts/grid.js";
import { NodeLink, ReservationLink } from "../parts/links.js";
import { ChoiceFilter, Pager, Table, TextFilter } from "../parts/table.js";
import { Held } from "../parts/tiles.js";
import { hrefTo, useRoute } from "../route.js";
import { api, visitor } from "../session.js";

const PAGE_SIZE = 48;
const VIEWS = [
  ["", "Map"],
  ["list", "List"],
] as const;
const HEALTHS = [
  ["", "All nodes"],
  ["troubled", "In trouble"],
] as const;

export const nameOf = ({ cluster, spec }: Node) => ({ cluster, name: spec?.name ?? "" });

/** Each node with the pods that it holds. */
export async function readNodes(
  filter: Partial<Omit<ListNodesRequest, "$typeName">>,
  at: Moment | undefined,
  call: { signal: AbortSignal },
) {
  const { nodes, nextPageToken } = await api.nodes.listNodes({ ...filter, at, pageSize: PAGE_SIZE }, call);
  const { pods } = await api.usage.listPods({ nodes: nodes.map(nameOf), at }, call);
  const rows = nodes.map((node) => {
    const key = nodeKey(nameOf(node));
    const own = pods.filter((pod) => pod.node && nodeKey(pod.node) === key);
    return { key, node, pods: own, gpus: gpusOf(node, own) };
  });
  return { rows, nextPageToken };
}

export type NodeRow = Awaited<ReturnType<typeof readNodes>>["rows"][number];

export function NoNodes({ title }: { title: string }) {
  const isAdmin = visitor().role === "admin";
  return (
    <Empty title={title} command={isAdmin && "muster token create nodes --role agent"}>
      An agent adds its machine, and runs jobs there.{" "}
      {isAdmin
        ? "This makes its token, and prints the command that starts it:"
        : "An admin gives it a token."}
    </Empty>
  );
}

function Note({ node }: { node: Node }) {
  const { reservation, spec } = node;
  if (reasonOf(node)) return <>{capitalized(reasonOf(node))}</>;
  if (!reservation) return <>{spec?.accelerator && `${spec.accelerator}, slice ${spec.slice}`}</>;
  return (
    <>
      Reserved for <ReservationLink fullName={reservation} />
    </>
  );
}

function NodeCard({ row: { key, node, gpus } }: { row: NodeRow }) {
  const { spec, cluster, allocated } = node;
  const drawn = new Set(gpus.map(({ device }) => device.resource));
  return (
    <section class="card node" aria-label={key}>
      <header>
        <h2>
          <NodeLink node={nameOf(node)} />
        </h2>
        <span class="dim">{[cluster, spec?.devices[0]?.model].filter(Boolean).join(" · ")}</span>
        <Badge state={stateOf(node)} />
      </header>
      <GpuRow gpus={gpus} />
      <dl>
        {resourcesShown([spec?.resources], [allocated])
          .filter((name) => !drawn.has(name))
          .map((name) => (
            <div key={name}>
              <dt>{resourceLabel(name)}</dt>
              <dd>
                <Held name={name} held={allocated} offered={spec?.resources} />
              </dd>
            </div>
          ))}
      </dl>
      <p class="dim">
        <Note node={node} />
      </p>
    </section>
  );
}

function NodeMap({ rows }: { rows: readonly NodeRow[] }) {
  const gpus = rows.flatMap((row) => row.gpus);
  // The clock draws the page again each second, and the map does not show the time.
  return useMemo(
    () => (
      <>
        {gpus.length > 0 && (
          <div class="map-key">
            <span class="dim">GPUs on this page:</span> <Legend cells={gpus} />
          </div>
        )}
        <div class="map">
          {rows.map((row) => (
            <NodeCard key={row.key} row={row} />
          ))}
        </div>
      </>
    ),
    [rows],
  );
}

function NodeList({ rows }: { rows: readonly NodeRow[] }) {
  const [offers, holdings] = [
    rows.map(({ node }) => node.spec?.resources),
    rows.map(({ node }) => node.allocated),
  ];
  const meters = resourcesShown(offers, holdings).map((name) => [
    resourceLabel(name),
    ({ node }: NodeRow) => <Held name={name} held={node.allocated} offered={node.spec?.resources} />,
  ]);
  return (
    <Card>
      <Table<NodeRow>
        rows={rows}
        keyOf={({ key }) => key}
        columns={{
          Node: ({ node }) => <NodeLink node={nameOf(node)} />,
          Cluster: ({ node }) => node.cluster,
          State: ({ node }) => <Badge state={stateOf(node)} />,
          "#Jobs": ({ node, key }) => <a href={hrefTo("nodes", key)}>{node.jobIds.length}</a>,
          ...Object.fromEntries(meters),
          "*Notes": ({ node }: NodeRow) => <Note node={node} />,
        }}
      />
    </Card>
  );
}

export function NodesPage() {
  const { at, key, param } = useRoute();
  const named = nodeNamed(param("name"));
  const filter = {
    cluster: param("cluster") || named.cluster,
    search: named.name,
    troubled: param("health") === "troubled",
  };
  const answer = useQuery(key, (call) => readNodes({ ...filter, pageToken: param("page") }, at, call));
  const View = param("view") === "list" ? NodeList : NodeMap;
  const empty = Object.values(filter).some(Boolean) ? (
    <Empty title={filter.troubled ? "No such node is in trouble" : "No node matches"}>
      <a href={hrefTo("nodes")}>Clear the filters</a>
    </Empty>
  ) : (
    <NoNodes title="No nodes yet" />
  );
  return (
    <Page title="Nodes" actions={<ChoiceFilter name="view" label="View" choices={VIEWS} />}>
      <div class="filters">
        <TextFilter name="name" label="Name" />
        <TextFilter name="cluster" label="Cluster" />
        <ChoiceFilter name="health" label="Health" choices={HEALTHS} />
      </div>
      <Loaded answer={answer}>
        {({ rows, nextPageToken }) => (
          <>
            {rows.length > 0 ? <View rows={rows} /> : <Card>{empty}</Card>}
            <Pager next={nextPageToken} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
