import { expandHosts } from "../../../domain/jobs/host-list.js";
import { formsOf } from "../../../infra/formats/slurm/options.js";
import { formatOf, lineOf, orderOf, printTable } from "./columns.js";
import { runCommand } from "./command.js";
import { FIELDS, type Line, LONG_STATES, readCell, stateOf } from "./node-fields.js";

const DEFAULT = "%9P %.5a %.10l %.6D %.6t %N";
const FORMATS = new Map([
  ["Node", "%N %.6D %9P %6t"],
  ["summarize", "%9P %.5a %.10l %.16F  %N"],
  ["list-reasons", "%20E %N"],
  ["long", "%9P %.5a %.10l %.6D %.11T %.5c %.8m %G %N"],
]);
/** These describe a row's nodes together, so nodes that differ only in them share a row. */
const SUMS = "DNFC";

const forms = formsOf(
  "noheader,h Node,N partition,p= nodes,n= states,t= format,o= Format,O= summarize,s long,l list-reasons,R sort,S= all,a exact,e noconvert",
);

void runCommand({ name: "sinfo", usage: "[OPTIONS]", forms }, async ({ options, connection }) => {
  const format = formatOf(
    FIELDS,
    options,
    FORMATS.get(options.last(...FORMATS.keys())?.name ?? "") ?? (process.env.SINFO_FORMAT || DEFAULT),
  );
  const order = options.read("sort", (text) => orderOf(FIELDS, text));
  const [partitions, names] = [options.list("partition"), options.read("nodes", expandHosts)];
  const states = options.has("list-reasons")
    ? ["down", "drain", "drng"]
    : options.list("states")?.map((state) => state.toLowerCase());
  const { queues, nodes: present } = await readCell(connection());
  const nodes = present
    .filter(({ spec }) => names?.includes(spec?.name ?? "") ?? true)
    .filter(
      (node) => states?.some((state) => [stateOf(node), LONG_STATES[stateOf(node)]].includes(state)) ?? true,
    );
  const distinguishing = {
    prefix: "",
    columns: format.columns
      .filter(({ field: [letter] }) => !letter || !SUMS.includes(letter))
      .map((column) => ({ ...column, width: 0, suffix: "\n" })),
  };
  const lines = new Map<string, Line>();
  // Every queue may use every node.
  for (const queue of queues) {
    if (partitions && !partitions.includes(queue.name)) continue;
    if (nodes.length === 0 && !names && !states) lines.set(queue.name, { queue, nodes: [] });
    for (const node of nodes) {
      const key =
        lineOf(distinguishing, { queue, nodes: [node] }) + (options.has("Node") ? node.spec?.name : "");
      const line = lines.get(key) ?? { queue, nodes: [] };
      if (!line.nodes.includes(node)) line.nodes.push(node);
      lines.set(key, line);
    }
  }
  printTable(format, order ? [...lines.values()].sort(order) : [...lines.values()], options);
  return 0;
});
