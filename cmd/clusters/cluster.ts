import { Command, Option } from "@commander-js/extra-typings";
import type { Client } from "@connectrpc/connect";
import { plural } from "../../domain/text.js";
import {
  type Cluster,
  type ClusterCredentials,
  ClusterCredentialsSchema,
  ClusterSchema,
  ClusterService,
  DeleteClusterResponseSchema,
  ListClustersResponseSchema,
  MatchJobspecResponseSchema,
} from "../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../gen/muster/v1/federation_pb.js";
import { MAX_GRAPH_MEBIBYTES } from "../../infra/formats/jgf.js";
import { readText } from "../../infra/formats/text.js";
import { timeText } from "../../infra/support/time.js";
import { enumText, pairsText } from "../../infra/support/words.js";
import { Misuse } from "../support/failure.js";
import { askerOf, type ClientOptions, clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName } from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";
import { details, table } from "../support/output/table.js";
import { locatedBy } from "../support/submit-work.js";

type Call<Result> = (clusters: Client<typeof ClusterService>) => Promise<Result>;

/** Never repeated, since a repeat could be refused, or lose credentials that are given only once. */
function change<Result>(options: ClientOptions, call: Call<Result>): Promise<Result> {
  return withConnection(options, (connection) => call(connection.client(ClusterService)));
}

const ask = askerOf(ClusterService);

function showCredentials(options: ClientOptions, credentials: ClusterCredentials): void {
  show(options, ClusterCredentialsSchema, credentials, ({ token, secret }) => details({ token, secret }));
  note("Keep these: they are not shown again. A token submits jobs, and a secret acts as the cluster.");
}

function describe(cluster: Cluster): string[] {
  return details({
    Name: cluster.name,
    Kind: enumText(ClusterKind[cluster.kind]),
    Registered: cluster.registerTime ? timeText(cluster.registerTime) : "no",
    Queue: cluster.queue,
    Nodes: cluster.nodes,
    Resources: pairsText(cluster.resources),
    Subsystems: cluster.subsystems,
    State: Object.entries(cluster.state ?? {}).map(([key, value]) => `${key}=${JSON.stringify(value)}`),
    ...(cluster.kind === ClusterKind.SITE && {
      Waiting: cluster.waitingJobs,
      Accepted: String(cluster.acceptedJobs),
      "Last accepted": timeText(cluster.lastAcceptTime),
    }),
  });
}

const inGraphFile = (file: string) => locatedBy((path) => (path === "graph" ? file : path));

const QUEUE_HELP = "the queue for its Rainbow jobs";

const register = clientCommand("register")
  .alias("create")
  .description("Let a cluster take jobs through Rainbow's API, and print its credentials")
  .argument("<name>", "the cluster's name", parseName)
  .option(
    "--graph <file>",
    "a site with its own scheduler, and these resources in JSON Graph Format",
    parseName,
  )
  .option("--agents", "the agents that run with --cluster NAME")
  .option("--queue <name>", QUEUE_HELP, parseName)
  .action(async (name, options) => {
    const { graph: file = "", agents = false, queue } = options;
    if (agents === (file !== "")) throw new Misuse("give either --graph FILE or --agents");
    const graph = file && (await readText(file, file, MAX_GRAPH_MEBIBYTES));
    const request = { name, kind: agents ? ClusterKind.AGENTS : ClusterKind.SITE, graph, queue };
    const credentials = await change(options, (clusters) =>
      clusters.registerCluster(request).catch(inGraphFile(file)),
    );
    showCredentials(options, credentials);
    if (agents && (await ask(options, (clusters) => clusters.getCluster({ name }))).nodes === 0)
      note(
        `muster: warning: no agent is in cluster ${name}; start one with "muster agent --cluster ${name}"`,
      );
  });

const list = clientCommand("list")
  .description("List the clusters")
  .action(async (options) => {
    const response = await ask(options, (clusters) => clusters.listClusters({}));
    show(options, ListClustersResponseSchema, response, ({ clusters }) =>
      table(clusters, {
        NAME: ({ name }) => name,
        KIND: ({ kind }) => enumText(ClusterKind[kind]),
        REGISTERED: ({ registerTime }) => (registerTime ? "yes" : "no"),
        NODES: ({ nodes }) => nodes,
        WAITING: ({ kind, waitingJobs }) => (kind === ClusterKind.SITE ? waitingJobs : ""),
        RESOURCES: ({ resources }) => pairsText(resources),
      }),
    );
  });

const showOne = clientCommand("show")
  .description("Show a cluster")
  .argument("<name>")
  .action(async (name, options) => {
    show(options, ClusterSchema, await ask(options, (clusters) => clusters.getCluster({ name })), describe);
  });

const update = clientCommand("update")
  .description("Change a cluster's queue")
  .argument("<name>")
  .requiredOption("--queue <name>", `${QUEUE_HELP}; "" for the usual one`)
  .action(async (name, options) => {
    const cluster = await ask(options, (clusters) => clusters.updateCluster({ name, queue: options.queue }));
    show(options, ClusterSchema, cluster, describe);
  });

const addSubsystem = clientCommand("add-subsystem")
  .description("Add a subsystem, such as storage or software, that jobspecs can require of a site")
  .argument("<name>", "the site", parseName)
  .argument("<subsystem>", "the name that jobspecs use", parseName)
  .requiredOption("--graph <file>", "its resources, in JSON Graph Format", parseName)
  .action(async (name, subsystem, options) => {
    const graph = await readText(options.graph, options.graph, MAX_GRAPH_MEBIBYTES);
    const cluster = await change(options, (clusters) =>
      clusters.addClusterSubsystem({ name, subsystem, graph }).catch(inGraphFile(options.graph)),
    );
    show(options, ClusterSchema, cluster, describe);
  });

const removeSubsystem = clientCommand("remove-subsystem")
  .description("Remove a site's subsystem")
  .argument("<name>", "the site", parseName)
  .argument("<subsystem>", "the subsystem's name", parseName)
  .action(async (name, subsystem, options) => {
    const cluster = await change(options, (clusters) => clusters.removeClusterSubsystem({ name, subsystem }));
    show(options, ClusterSchema, cluster, describe);
  });

const renew = clientCommand("renew")
  .description("Replace a cluster's token and secret. The old ones stop working at once")
  .argument("<name>")
  .addOption(new Option("--only <credential>", "keep the other").choices(["token", "secret"] as const))
  .action(async (name, options) => {
    const request = { name, token: options.only === "token", secret: options.only === "secret" };
    showCredentials(options, await change(options, (clusters) => clusters.renewClusterCredentials(request)));
  });

const remove = clientCommand("delete")
  .description("Delete a cluster's registration. The jobs that a site has not accepted fail")
  .argument("<name>")
  .action(async (name, options) => {
    const response = await change(options, (clusters) => clusters.deleteCluster({ name }));
    show(options, DeleteClusterResponseSchema, response, () => []);
    const { failedJobs } = response;
    note(
      `Deleted cluster ${name}${failedJobs > 0 ? `, and failed ${plural(failedJobs, "job")} that it had not accepted` : ""}.`,
    );
  });

const match = clientCommand("match")
  .description(
    "Say which registered clusters could hold a jobspec, and what the others lack. Exits 1 if none could",
  )
  .argument("<file>", 'YAML or JSON; "-" is standard input')
  .action(async (file, options) => {
    const jobspec = await readText(file);
    const response = await ask(options, (clusters) => clusters.matchJobspec({ jobspec })).catch(
      locatedBy((path) => path.replace("jobspec", () => file)),
    );
    show(options, MatchJobspecResponseSchema, response, ({ clusters }) =>
      table(clusters, {
        NAME: ({ name }) => name,
        MATCHES: ({ matches }) => (matches ? "yes" : "no"),
        WHY: ({ reason }) => reason,
      }),
    );
    if (response.clusters.length === 0)
      note('No cluster is registered. Add one with "muster cluster register".');
    if (!response.clusters.some(({ matches }) => matches)) process.exitCode = 1;
  });

export const command = new Command("cluster").description(
  "A cluster is a set of agents, or a site that keeps its own scheduler.",
);
for (const verb of [register, list, showOne, update, addSubsystem, removeSubsystem, renew, remove, match])
  command.addCommand(verb);
command.addHelpText(
  "after",
  examples([
    ["muster cluster register tundra --graph tundra.json", "A site"],
    ["muster cluster register local --agents", "Run Rainbow's jobs on agents"],
    ["muster cluster add-subsystem tundra io --graph io.json", "Its storage"],
    ["muster cluster match examples/jobspec.yaml", "Where could it run?"],
  ]),
);
