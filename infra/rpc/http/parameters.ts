import {
  type DescField,
  type DescMessage,
  type JsonValue,
  type Message,
  mergeFromJson,
  ScalarType,
} from "@bufbuild/protobuf";
import { invalid, quoted, Refusal } from "../../../domain/refusal.js";

/** Sets the field that a path or query parameter names, such as `page_size` or `node.labels`. */
export function setParameter(schema: DescMessage, message: Message, name: string, texts: string[]): void {
  const json = nest(schema, name.split("."), name, texts);
  try {
    mergeFromJson(schema, message, json);
  } catch {
    throw invalid(name, `${quoted(texts.join())} is not a value of this field`);
  }
}

function nest(schema: DescMessage | undefined, path: string[], name: string, texts: string[]): JsonValue {
  const [head, ...rest] = path;
  const field = schema?.fields.find((field) => field.name === head || field.jsonName === head);
  if (!field) throw new Refusal("invalid", `there is no parameter ${quoted(name)}`);
  if (rest.length > 0) return { [field.name]: nest(field.message, rest, name, texts) };
  const values = texts.map((text) => jsonOf(field, text));
  if (field.fieldKind === "list") return { [field.name]: values };
  if (values.length > 1) throw invalid(name, "is given more than once");
  return { [field.name]: values[0] ?? null };
}

/** Protobuf's JSON takes every other kind of value as a string. */
function jsonOf(field: DescField, text: string): JsonValue {
  const isBoolean =
    field.scalar === ScalarType.BOOL || field.message?.typeName === "google.protobuf.BoolValue";
  if (isBoolean && /^(true|1|false|0)$/i.test(text)) return /^(true|1)$/i.test(text);
  return field.enum && /^\d+$/.test(text) ? Number(text) : text;
}
