// Encoded GraphDefs, for tests that have no TensorFlow.
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { wrap } from "../wire.js";

export function field(number: number, ...parts: (Uint8Array | string)[]): Buffer {
  return Buffer.concat(
    wrap(
      number,
      parts.map((part) => (typeof part === "string" ? Buffer.from(part) : part)),
    ),
  );
}

export function integer(number: number, value: number | bigint): Uint8Array {
  return new BinaryWriter().tag(number, WireType.Varint).int64(value).finish();
}

export const attr = (name: string, value: Uint8Array): Buffer => field(5, field(1, name), field(2, value));

export function nodeDef(name: string, op: string, inputs: string[] = [], ...more: Uint8Array[]): Buffer {
  return Buffer.concat([field(1, name), field(2, op), ...inputs.map((input) => field(3, input)), ...more]);
}

export const node = (...args: Parameters<typeof nodeDef>): Buffer => field(1, nodeDef(...args));

export function constant(name: string, ...tensor: Uint8Array[]): Buffer {
  return node(name, "Const", [], attr("value", field(8, ...tensor)));
}

export function range(
  name: string,
  start: number | bigint,
  stop: number | bigint,
  step: number | bigint = 1,
): Buffer {
  const bounds = [start, stop, step].map((value, at) =>
    constant(`${name}/${at}`, integer(1, 9), integer(10, value)),
  );
  return Buffer.concat([...bounds, node(name, "RangeDataset", [`${name}/0`, `${name}/1`, `${name}/2`])]);
}

/** A source with a split for each byte. */
export function slices(name: string, content: Uint8Array): Buffer {
  const shape = field(2, field(2, integer(1, content.length)));
  const data = constant(`${name}/data`, integer(1, 4), shape, field(4, content));
  return Buffer.concat([data, node(name, "TensorSliceDataset", [`${name}/data`])]);
}

/** One that returns the node named "out". */
export function graph(...nodes: Uint8Array[]): Buffer {
  return Buffer.concat([...nodes, node("dataset", "_Retval", ["out"])]);
}

export const rangeGraph = (count: number): Buffer => graph(range("out", 0, count));
