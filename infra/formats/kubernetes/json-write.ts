import type { DescField, DescMessage, JsonObject, JsonValue, MessageShape } from "@bufbuild/protobuf";
import { isReflectMessage, type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import { JSON_FORMS } from "./json-forms.js";
import { isEmbedded } from "./json-layout.js";

/** Go clients send every unset string as "". For these fields alone, "" differs from unset. */
const MEANINGFUL_WHEN_EMPTY = new Set(["storageClassName", "volumeAttributesClassName"]);

/** Writes a message as the JSON that Kubernetes and Armada use, which is Go's form and not protobuf's. */
export function toGoJson<Schema extends DescMessage>(
  schema: Schema,
  message: MessageShape<Schema>,
): JsonObject {
  return writeFields(reflect(schema, message, false));
}

function writeFields(message: ReflectMessage, json: JsonObject = {}): JsonObject {
  for (const field of message.fields) {
    if (!message.isSet(field)) continue;
    if (field.fieldKind === "message" && isEmbedded(field)) {
      writeFields(message.get(field), json);
      continue;
    }
    const value = writeField(message, field);
    if (value !== null && (value !== "" || MEANINGFUL_WHEN_EMPTY.has(field.name)))
      json[field.jsonName] = value;
  }
  return json;
}

function writeField(message: ReflectMessage, field: DescField): JsonValue {
  if (field.fieldKind === "list") return [...message.get(field)].map(writeValue);
  if (field.fieldKind !== "map") return writeValue(message.get(field));
  return Object.fromEntries([...message.get(field)].map(([key, value]) => [key, writeValue(value)]));
}

function writeValue(value: unknown): JsonValue {
  if (isReflectMessage(value)) {
    const form = JSON_FORMS.get(value.desc.typeName);
    return form ? form.write(value.message) : writeFields(value);
  }
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return typeof value === "number" || typeof value === "boolean" ? value : String(value);
}
