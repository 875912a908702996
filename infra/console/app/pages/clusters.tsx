import type { Cluster } from "../../../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../../../gen/muster/v1/federation_pb.js";
import { numberText, resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Ago, Card, Loaded, Page } from "../parts/basics.js";
import { Table } from "../parts/table.js";
import { hrefTo } from "../route.js";
import { api } from "../session.js";
import { NoNodes } from "./nodes.js";

const isSite = ({ kind }: Cluster): boolean => kind === ClusterKind.SITE;

function offerText(cluster: Cluster): string {
  if (!isSite(cluster)) return resourcesText(cluster.resources);
  const amounts = Object.entries(cluster.resources).filter(([type]) => type !== "cluster" && type !== "node");
  return amounts.map(([type, amount]) => `${amount} ${type}`).join(" · ");
}

export function ClustersPage() {
  const answer = useQuery("", (call) => api.clusters.listClusters({}, call));
  return (
    <Page title="Clusters" presentOnly>
      <Loaded answer={answer}>
        {({ clusters }) => (
          <Card>
            <Table
              rows={clusters}
              keyOf={({ name }) => name}
              empty={<NoNodes title="No clusters yet" />}
              columns={{
                Cluster: (cluster) => (
                  <a
                    href={
                      isSite(cluster)
                        ? hrefTo("jobs", "", { owner: `rainbow:${cluster.name}` })
                        : hrefTo("nodes", "", { cluster: cluster.name })
                    }
                  >
                    {cluster.name}
                  </a>
                ),
                Kind: (cluster) => (isSite(cluster) ? "Site" : "Agents"),
                "#Nodes": ({ nodes }) => numberText(nodes),
                "~Resources": offerText,
                Subsystems: ({ subsystems }) => subsystems.join(", "),
                "#Waiting": (cluster) => isSite(cluster) && numberText(cluster.waitingJobs),
                "#Accepted": (cluster) => isSite(cluster) && numberText(cluster.acceptedJobs),
                "#Last accepted": ({ lastAcceptTime }) => lastAcceptTime && <Ago time={lastAcceptTime} />,
              }}
            />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
