import { BinaryReader } from "@bufbuild/protobuf/wire";
import { quoted } from "../../../domain/refusal.js";
import { attrOf, type GraphNode } from "./graph.js";
import { allOf, type Field, fieldsOf, integersOf, oneOf, textOf } from "./wire.js";

const ATTR = { list: 1, integer: 3, tensor: 8 };
const LIST = { type: 6 };
const TENSOR = { dtype: 1, shape: 2, content: 4, strings: 8, int64s: 10 };
const SHAPE = { dim: 2 };
const DIM = { size: 1 };
const DTYPE = { string: 7n, int64: 9n };

function tensorOf(node: GraphNode, dtype?: keyof typeof DTYPE): Field[] {
  const tensor = fieldsOf(oneOf(attrOf(node, "value"), ATTR.tensor));
  const found = integersOf(tensor, TENSOR.dtype).at(-1);
  if (found !== undefined && (!dtype || found === DTYPE[dtype])) return tensor;
  throw new Error(`constant ${quoted(node.name)} holds no ${dtype ?? "tensor"}`);
}

export function integerOf(constant: GraphNode): bigint {
  const tensor = tensorOf(constant, "int64");
  const content = oneOf(tensor, TENSOR.content);
  // A tensor with no values is all zeros.
  if (content.length === 0) return integersOf(tensor, TENSOR.int64s)[0] ?? 0n;
  if (content.length !== 8) throw new Error(`constant ${quoted(constant.name)} is not one number`);
  return Buffer.from(content).readBigInt64LE();
}

export function stringOf(constant: GraphNode): string {
  const tensor = tensorOf(constant, "string");
  const content = oneOf(tensor, TENSOR.content);
  return textOf(content.length > 0 ? new BinaryReader(content).bytes() : oneOf(tensor, TENSOR.strings));
}

/** The size of its first dimension. */
export function rowsOf(constant: GraphNode): bigint {
  const [dim] = allOf(fieldsOf(oneOf(tensorOf(constant), TENSOR.shape)), SHAPE.dim);
  const rows = dim && (integersOf(fieldsOf(dim), DIM.size).at(-1) ?? 0n);
  if (rows === undefined || rows < 0n)
    throw new Error(`constant ${quoted(constant.name)} has no rows to slice`);
  return rows;
}

export function integerAttr(node: GraphNode, name: string): bigint | undefined {
  return integersOf(attrOf(node, name), ATTR.integer).at(-1);
}

export function typeCountOf(node: GraphNode, name: string): number {
  return integersOf(fieldsOf(oneOf(attrOf(node, name), ATTR.list)), LIST.type).length;
}
