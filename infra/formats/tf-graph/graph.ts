import { invalid, quoted, Refusal } from "../../../domain/refusal.js";
import { allOf, contentOf, type Field, fieldsOf, integersOf, oneOf, textOf, wrap } from "./wire.js";

export const MAX_GRAPH_BYTES = 256 * 2 ** 20;
/** Nodes, inputs, attributes and the like. Each takes time on the server's one thread. */
const MAX_PARTS = 2_000_000;

const GRAPH = { node: 1, library: 2, versions: 4 };
const VERSIONS = { producer: 1 };
const LIBRARY = { function: 1 };
const FUNCTION = { node: 3, maps: [4, 5, 6, 7, 8] };
const NODE = { name: 1, op: 2, input: 3, device: 4, attr: 5 };
const ENTRY = { key: 1, value: 2 };
const ATTR_TRUE = Uint8Array.of(0x28, 1);
const TABLE_OP = /^(HashTable|MutableHashTable|MutableDenseHashTable|MutableHashTableOfTensors)(V2)?$/;
const SHARING_ATTR = "use_node_name_sharing";

export interface GraphNode {
  readonly name: string;
  readonly op: string;
  /** Without control inputs. */
  readonly inputs: GraphNode[];
  readonly encoded: Uint8Array;
}

export interface Graph {
  /** As workers get it. */
  readonly bytes: Buffer;
  /** The dataset that it returns. */
  readonly root: GraphNode;
  /** The version of the TensorFlow that made it, as graphs count them. */
  readonly producer: bigint | undefined;
}

type Read = (message: Uint8Array) => Field[];

/** Checks an encoded GraphDef, and makes it fit to run on any worker. */
export function readGraph(encoded: Uint8Array): Graph {
  if (encoded.length > MAX_GRAPH_BYTES) {
    const advice = "keep the data in files, and not in the graph";
    throw new Refusal(
      "exhausted",
      `the graph has ${encoded.length} bytes; the limit is ${MAX_GRAPH_BYTES}; ${advice}`,
    );
  }
  let parts = 0;
  const read: Read = (message) => {
    const fields = fieldsOf(message);
    parts += fields.length;
    if (parts <= MAX_PARTS) return fields;
    throw new Refusal("exhausted", `the graph has more than ${MAX_PARTS} nodes, inputs and attributes`);
  };
  return asGraphError(() => {
    const fields = read(encoded);
    const bytes = Buffer.concat(fields.flatMap((field) => cleanGraphField(field, read)));
    const producer = integersOf(read(oneOf(fields, GRAPH.versions)), VERSIONS.producer).at(-1);
    return { bytes, producer, root: link(allOf(fields, GRAPH.node)) };
  });
}

export function asGraphError<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw error instanceof Refusal
      ? error
      : invalid("dataset", `the graph is damaged: ${(error as Error).message}`);
  }
}

/** The fields of the attribute's AttrValue; none if the node lacks it. */
export function attrOf({ encoded }: GraphNode, name: string): Field[] {
  const entries = allOf(fieldsOf(encoded), NODE.attr).map(fieldsOf);
  const entry = entries.findLast((fields) => textOf(oneOf(fields, ENTRY.key)) === name);
  return entry ? fieldsOf(oneOf(entry, ENTRY.value)) : [];
}

// TensorFlow writes maps and functions in any order. Sorted, every trainer's copy of a graph has the same hash.
function cleanGraphField(field: Field, read: Read): Uint8Array[] {
  if (field.number === GRAPH.node) return cleanNode(field, read);
  if (field.number !== GRAPH.library) return [field.raw];
  const library = read(contentOf(field));
  const functions = allOf(library, LIBRARY.function).map((encoded) => {
    const fields = read(encoded);
    const isMap = ({ number }: Field): boolean => FUNCTION.maps.includes(number);
    const rest = fields
      .filter((it) => !isMap(it))
      .flatMap((it) => (it.number === FUNCTION.node ? cleanNode(it, read) : [it.raw]));
    const maps = fields.filter(isMap).map(({ raw }) => raw);
    return Buffer.concat(wrap(LIBRARY.function, [...rest, ...maps.sort(Buffer.compare)]));
  });
  const rest = library.filter(({ number }) => number !== LIBRARY.function).map(({ raw }) => raw);
  return wrap(GRAPH.library, [...functions.sort(Buffer.compare), ...rest]);
}

/** A worker refuses a node that is pinned to a trainer's device, and needs tables to be shared by name. */
function cleanNode(node: Field, read: Read): Uint8Array[] {
  const fields = read(contentOf(node));
  const rest: Uint8Array[] = [];
  const attrs = new Map<string, Uint8Array>();
  for (const field of fields) {
    if (field.number === NODE.attr) attrs.set(textOf(oneOf(read(contentOf(field)), ENTRY.key)), field.raw);
    else if (field.number !== NODE.device) rest.push(field.raw);
  }
  if (TABLE_OP.test(textOf(oneOf(fields, NODE.op)))) {
    const entry = [...wrap(ENTRY.key, [Buffer.from(SHARING_ATTR)]), ...wrap(ENTRY.value, [ATTR_TRUE])];
    attrs.set(SHARING_ATTR, Buffer.concat(wrap(NODE.attr, entry)));
  }
  const sorted = [...attrs].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, raw]) => raw);
  return wrap(node.number, [...rest, ...sorted]);
}

function link(encodedNodes: readonly Uint8Array[]): GraphNode {
  const byName = new Map<string, GraphNode>();
  const inputNames = new Map<GraphNode, string[]>();
  for (const encoded of encodedNodes) {
    const fields = fieldsOf(encoded);
    const node = {
      name: textOf(oneOf(fields, NODE.name)),
      op: textOf(oneOf(fields, NODE.op)),
      inputs: [],
      encoded,
    };
    if (byName.has(node.name)) throw new Error(`two nodes are named ${quoted(node.name)}`);
    byName.set(node.name, node);
    inputNames.set(node, allOf(fields, NODE.input).map(textOf));
  }
  const needs = new Map<GraphNode, GraphNode[]>();
  for (const [node, names] of inputNames) {
    const all = names.map((name) => {
      const input = byName.get(name.replace(/^\^|:\d+$/g, ""));
      if (!input) throw new Error(`node ${quoted(node.name)} takes ${quoted(name)}, which is not there`);
      if (!name.startsWith("^")) node.inputs.push(input);
      return input;
    });
    needs.set(node, all);
  }
  requireNoCycle(needs);
  const root = [...byName.values()].find(({ op }) => op === "_Retval")?.inputs[0];
  if (!root)
    throw new Error(byName.size === 0 ? "it is empty" : "it has no _Retval node that returns a dataset");
  return root;
}

/** Without recursion, since a pipeline may be very long. */
function requireNoCycle(needs: ReadonlyMap<GraphNode, readonly GraphNode[]>): void {
  const cleared = new Set<GraphNode>();
  const onPath = new Set<GraphNode>();
  const stack = [...needs.keys()].map((node) => ({ node, leaving: false }));
  for (let step = stack.pop(); step; step = stack.pop()) {
    const { node, leaving } = step;
    if (leaving) cleared.add(node);
    if (cleared.has(node)) continue;
    if (onPath.has(node)) throw invalid("dataset", `the graph has a cycle through node ${quoted(node.name)}`);
    onPath.add(node);
    stack.push({ node, leaving: true });
    for (const input of needs.get(node) ?? []) stack.push({ node: input, leaving: false });
  }
}
