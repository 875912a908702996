import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { Refusal } from "../../../domain/refusal.js";
import type { Limits } from "./limits.js";

type ShapeLimits = Pick<Limits, "nesting" | "fields">;

/** What a length-delimited field holds: a message, or packed numbers of at least this many bytes each. */
type Content = (() => Layout) | number;
type Layout = ReadonlyMap<number, Content>;

const layouts = new WeakMap<DescMessage, Layout>();
const MAP_VALUE_FIELD = 2;
const EIGHT_BYTES = [ScalarType.DOUBLE, ScalarType.FIXED64, ScalarType.SFIXED64];
const FOUR_BYTES = [ScalarType.FLOAT, ScalarType.FIXED32, ScalarType.SFIXED32];

/** Refuses a message that would be too deep or too many objects once decoded, without decoding it. */
export function checkBinaryShape(schema: DescMessage, bytes: Uint8Array, limits: ShapeLimits): void {
  const reader = new BinaryReader(bytes);
  let fields = 0;
  function walk(layout: Layout, end: number, depth: number): void {
    if (depth > limits.nesting) throw tooDeep(limits);
    while (reader.pos < end) {
      const [number, wireType] = reader.tag();
      const content = wireType === WireType.LengthDelimited ? layout.get(number) : undefined;
      if (content === undefined) reader.skip(wireType, number);
      else if (typeof content === "number") fields += reader.bytes().length / content;
      else walk(content(), reader.uint32() + reader.pos, depth + 1);
      if (++fields > limits.fields) throw tooMany(limits);
    }
    if (reader.pos > end) throw new Error("a field runs past the end of its message");
  }
  try {
    walk(layoutOf(schema), bytes.length, 1);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal("invalid", `the request is not a ${schema.typeName}: ${(error as Error).message}`);
  }
}

function layoutOf(schema: DescMessage): Layout {
  let layout = layouts.get(schema);
  if (!layout) {
    layout = new Map(schema.fields.flatMap(entriesOf));
    layouts.set(schema, layout);
  }
  return layout;
}

function entriesOf(field: DescField): [number, Content][] {
  const { message, scalar, number } = field;
  if (field.fieldKind === "map") {
    const entry: Layout = new Map(message ? [[MAP_VALUE_FIELD, () => layoutOf(message)]] : []);
    return [[number, () => entry]];
  }
  if (message) return [[number, () => layoutOf(message)]];
  if (field.fieldKind !== "list" || scalar === ScalarType.STRING || scalar === ScalarType.BYTES) return [];
  if (scalar === undefined) return [[number, 1]];
  return [[number, EIGHT_BYTES.includes(scalar) ? 8 : FOUR_BYTES.includes(scalar) ? 4 : 1]];
}

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** The same for JSON text. Whether it is JSON at all is for its parser to say. */
export function checkJsonShape(bytes: Uint8Array, limits: ShapeLimits): void {
  let depth = 0;
  let fields = 0;
  let inString = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
    else if (byte === COMMA || byte === OPEN_LIST || byte === OPEN_OBJECT) {
      if (byte !== COMMA && ++depth > limits.nesting) throw tooDeep(limits);
      if (++fields > limits.fields) throw tooMany(limits);
    }
  }
}

function tooDeep({ nesting }: ShapeLimits): Refusal {
  return new Refusal("invalid", `the request is nested more than ${nesting} levels deep`);
}

function tooMany({ fields }: ShapeLimits): Refusal {
  return new Refusal("exhausted", `the request has more than ${fields} fields and list items; split it`);
}
