import {
  create,
  type DescMessage,
  fromJson,
  isMessage,
  type JsonValue,
  type Message,
  type MessageShape,
  toJson,
} from "@bufbuild/protobuf";
import { type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt";
import { formatQuantity, parseQuantity, QUANTITY_HINT } from "../../../domain/capacity/quantity.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { IntOrStringSchema } from "../../../gen/k8s.io/apimachinery/int_or_string_pb.js";
import { FieldsV1Schema, TimeSchema } from "../../../gen/k8s.io/apimachinery/meta_pb.js";
import { QuantitySchema } from "../../../gen/k8s.io/apimachinery/quantity_pb.js";
import { readInt32 } from "./json-scalars.js";
import { asMapping, asText, isList, isMapping, MAX_DEPTH, type Tree } from "./tree.js";

/** The JSON of a message that is not written as an object of its fields. */
export interface JsonForm {
  read(tree: Tree, path: string): Message;
  write(message: Message): JsonValue;
}

function form<Schema extends DescMessage>(
  schema: Schema,
  read: (tree: Tree, path: string) => MessageShape<Schema>,
  write: (message: MessageShape<Schema>) => JsonValue,
): [string, JsonForm] {
  return [
    schema.typeName,
    { read, write: (message) => (isMessage(message, schema) ? write(message) : null) },
  ];
}

const quantity = form(
  QuantitySchema,
  (tree, path) => {
    const text = asText(tree, path, "a quantity").trim();
    if (!parseQuantity(text)) throw invalid(path, `${quoted(text)} is not a quantity: ${QUANTITY_HINT}`);
    return create(QuantitySchema, { string: text });
  },
  ({ string }) => {
    const parsed = parseQuantity(string || "0");
    return parsed ? formatQuantity(parsed) : string;
  },
);

const intOrString = form(
  IntOrStringSchema,
  (tree, path) => {
    const text = asText(tree, path, "a number or a name");
    const isNumber = /^-?\d+$/.test(text);
    return create(
      IntOrStringSchema,
      isNumber ? { type: 0n, intVal: readInt32(text, path) } : { type: 1n, strVal: text },
    );
  },
  // Python users often set the name and forget the type.
  ({ type, intVal, strVal }) => (type === 1n || strVal ? strVal : intVal),
);

function readTime(tree: Tree, path: string): Timestamp {
  const text = asText(tree, path, "a time");
  try {
    return fromJson(TimestampSchema, text);
  } catch {
    throw invalid(path, `expected a time such as 2026-01-31T12:00:00Z, but found ${quoted(text)}`);
  }
}

const timestamp = form(TimestampSchema, readTime, (time) => toJson(TimestampSchema, time));

const time = form(
  TimeSchema,
  (tree, path) => {
    const { seconds, nanos } = readTime(tree, path);
    return create(TimeSchema, { seconds, nanos });
  },
  ({ seconds, nanos }) => {
    try {
      return seconds ? toJson(TimestampSchema, create(TimestampSchema, { seconds, nanos })) : null;
    } catch {
      return null;
    }
  },
);

function isDeeperThan(tree: Tree, levels: number): boolean {
  if (!isList(tree) && !isMapping(tree)) return false;
  return levels === 0 || Object.values(tree).some((child) => isDeeperThan(child, levels - 1));
}

const rawJson = form(
  FieldsV1Schema,
  (tree, path) => {
    if (isDeeperThan(tree, MAX_DEPTH)) throw invalid(path, `nested more than ${MAX_DEPTH} levels deep`);
    return create(FieldsV1Schema, { Raw: Buffer.from(JSON.stringify(asMapping(tree, path))) });
  },
  ({ Raw }) => {
    try {
      return JSON.parse(Buffer.from(Raw).toString());
    } catch {
      return null;
    }
  },
);

/** By message name. */
export const JSON_FORMS: ReadonlyMap<string, JsonForm> = new Map([
  quantity,
  intOrString,
  timestamp,
  time,
  rawJson,
]);
