import { CPU, GPU, MEMORY } from "../../../../domain/capacity/resources.js";
import { type Node, NodeState } from "../../../../gen/muster/v1/node_service_pb.js";
import { amountIn, amountText, resourceLabel } from "../format.js";
import { useQuery } from "../live.js";
import { Badge, Card, Empty, Loaded, Meter, Page } from "../parts/basics.js";
import { Pager, Table, TextFilter } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";

const PAGE_SIZE = 200;

export function isPresent({ state }: Node): boolean {
  return state === NodeState.READY || state === NodeState.SILENT;
}

function Held({ node, name }: { node: Node; name: string }) {
  const [held, offered] = [amountIn(node.allocated, name), amountIn(node.spec?.resources, name)];
  if (offered === 0) return null;
  return (
    <Meter fraction={held / offered}>
      {amountText(name, held)} / {amountText(name, offered)}
    </Meter>
  );
}

const keyOf = ({ cluster, spec }: Node): string => `${cluster}/${spec?.name}`;

export function NodesPage() {
  const { at, param } = useRoute();
  const answer = useQuery(param("at"), (call) => api.nodes.listNodes({ at }, call));
  const [search, first] = [param("name"), Number(param("page")) || 0];
  const nodes = answer.data?.nodes.filter((node) => keyOf(node).includes(search)) ?? [];
  const offered = [GPU, CPU, MEMORY].filter((name) => nodes.some(({ spec }) => spec?.resources[name]));
  const meters = offered.map(
    (name) => [resourceLabel(name), (node: Node) => <Held node={node} name={name} />] as const,
  );
  const empty = search ? (
    <Empty title="No node matches" />
  ) : (
    <Empty title="No nodes yet" command={`muster agent --address ${location.host}`}>
      An agent adds its machine, and runs jobs there.
    </Empty>
  );
  return (
    <Page title="Nodes" actions={<TextFilter name="name" label="Cluster or node" />}>
      <Loaded answer={answer}>
        {() => (
          <Card>
            <Table
              rows={nodes.slice(first, first + PAGE_SIZE)}
              keyOf={keyOf}
              empty={empty}
              columns={{
                Node: (node) => (
                  <a href={hrefTo("audit", "", { node: keyOf(node) })} title="What has happened on it">
                    {node.spec?.name}
                  </a>
                ),
                Cluster: ({ cluster }) => cluster,
                State: ({ state, draining }) => (
                  <Badge state={draining && state === NodeState.READY ? "draining" : NodeState[state]} />
                ),
                "#Jobs": ({ jobIds }) => jobIds.length,
                ...Object.fromEntries(meters),
                "~Notes": ({ reason, reservation, spec }) => (
                  <span class="dim">
                    {reason ||
                      (reservation && `Reserved for ${reservation.split("/").at(-1)}`) ||
                      (spec?.accelerator && `${spec.accelerator}, slice ${spec.slice}`)}
                  </span>
                ),
              }}
            />
            <Pager next={first + PAGE_SIZE < nodes.length ? String(first + PAGE_SIZE) : ""} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
