// A worker gives its split providers to a pipeline's sources by position: depth first, in input order.
import { create } from "@bufbuild/protobuf";
import { quoted } from "../../../domain/refusal.js";
import { type TfDataSource, TfDataSourceSchema } from "../../../gen/muster/v1/tf_data_pb.js";
import { integerAttr, integerOf, rowsOf, stringOf, typeCountOf } from "./constants.js";
import { asGraphError, type Graph, type GraphNode } from "./graph.js";

const MAX_SOURCES = 10_000;
/** A node that is reached twice counts twice, so a small graph can be a huge tree. */
const MAX_STEPS = 1_000_000;
const MAX_PATH_LENGTH = 4_096;
/** TensorFlow 2.5, whose workers would feed every source from the first one's splits. */
const LAST_PRODUCER_WITH_ONE_PROVIDER = 716n;

const EVERY_INPUT = /^(Zip|Concatenate|(Experimental)?DirectedInterleave)Dataset$/;
const REFUSED = /^(Snapshot|(Experimental)?GroupByReducer|WeightedFlatMap|DataService)Dataset(V\d+)?$/;

export interface Sources {
  readonly sources: TfDataSource[];
  /** Why there are none. */
  readonly unsplittable: string;
}

class Unsplittable extends Error {}

export function sourcesOf({ root, producer }: Graph): Sources {
  return asGraphError(() => {
    try {
      const sources = walk(root);
      if (sources.length > 1 && producer && producer <= LAST_PRODUCER_WITH_ONE_PROVIDER) {
        throw new Unsplittable("it has several sources, and TensorFlow 2.5 can split only one");
      }
      return { sources, unsplittable: "" };
    } catch (error) {
      if (error instanceof Unsplittable) return { sources: [], unsplittable: error.message };
      throw error;
    }
  });
}

function walk(root: GraphNode): TfDataSource[] {
  const sources: TfDataSource[] = [];
  const read = new Map<GraphNode, TfDataSource | undefined>();
  const stack = [root];
  for (let node = stack.pop(), steps = 0; node; node = stack.pop(), steps++) {
    if (!read.has(node)) read.set(node, sourceOf(node));
    const source = read.get(node);
    if (source) sources.push(source);
    else for (const input of datasetsInto(node).toReversed()) stack.push(input);
    if (sources.length > MAX_SOURCES) throw new Unsplittable(`it has more than ${MAX_SOURCES} sources`);
    if (steps + stack.length > MAX_STEPS) throw new Unsplittable(`it has more than ${MAX_STEPS} steps`);
  }
  return sources;
}

/** Other inputs, such as a dataset that a function captures, are not split. */
function datasetsInto({ op, inputs }: GraphNode): GraphNode[] {
  if (REFUSED.test(op)) throw new Unsplittable(`splits cannot pass through its ${op}`);
  if (!inputs[0]?.op.includes("Dataset")) throw new Unsplittable(`its source ${quoted(op)} cannot be split`);
  return EVERY_INPUT.test(op) ? inputs : [inputs[0]];
}

function sourceOf(node: GraphNode): TfDataSource | undefined {
  const { op, inputs } = node;
  const indices = (count?: bigint): TfDataSource => create(TfDataSourceSchema, { op, step: 1n, count });
  switch (op) {
    case "RangeDataset":
      return rangeOf(node);
    case "TensorSliceDataset": {
      const [first] = inputs;
      if (first?.op !== "Pack") return indices(rowsOf(constantInto(node, 0)));
      if (integerAttr(first, "N") === BigInt(first.inputs.length))
        return indices(BigInt(first.inputs.length));
      throw new Error(`${quoted(first.name)} miscounts its inputs`);
    }
    case "TensorDataset":
      return indices(1n);
    case "ListDataset": {
      const count = inputs.length / typeCountOf(node, "output_types");
      if (!Number.isInteger(count))
        throw new Error(`the inputs of ${quoted(node.name)} do not fit its types`);
      return indices(BigInt(count));
    }
    case "RandomDataset":
    case "RandomDatasetV2":
    case "ExperimentalRandomDataset":
      return indices();
    case "ListSnapshotChunksDataset": {
      const path = stringOf(constantInto(node, 0));
      if (path === "" || path.length > MAX_PATH_LENGTH)
        throw new Error(`${quoted(path)} is not a snapshot's path`);
      return create(TfDataSourceSchema, { op, snapshotPath: path.replace(/(?<=.)\/+$/, "") });
    }
    default:
      return undefined;
  }
}

function rangeOf(node: GraphNode): TfDataSource {
  const argument = (index: number): bigint => integerOf(constantInto(node, index));
  const [start, stop, step] = [argument(0), argument(1), argument(2)];
  if (step === 0n) throw new Error(`range ${quoted(node.name)} has a step of 0`);
  const [span, stride] = step > 0n ? [stop - start, step] : [start - stop, -step];
  const count = span > 0n ? (span + stride - 1n) / stride : 0n;
  return create(TfDataSourceSchema, { op: node.op, start, step, count });
}

function constantInto({ name, op, inputs }: GraphNode, index: number): GraphNode {
  const input = inputs[index];
  if (!input) throw new Error(`node ${quoted(name)} lacks input ${index}`);
  if (input.op !== "Const") throw new Unsplittable(`the size of its ${op} is not a constant`);
  return input;
}
