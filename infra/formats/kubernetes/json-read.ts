import { create, type DescField, type DescMessage, type MessageShape, ScalarType } from "@bufbuild/protobuf";
import { type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import { invalid } from "../../../domain/refusal.js";
import { JSON_FORMS } from "./json-forms.js";
import { foldKey, slotsOf } from "./json-layout.js";
import { readEnum, readInt32, readScalar } from "./json-scalars.js";
import { suggestion } from "./suggest.js";
import { asList, asMapping, childPath, type Tree } from "./tree.js";

/**
 * Reads a message from the JSON or YAML that Kubernetes and Armada use, which is Go's form and not
 * protobuf's. An unknown key is refused, with a path that starts from `path`.
 */
export function fromGoJson<Schema extends DescMessage>(
  schema: Schema,
  tree: Tree,
  path = "",
): MessageShape<Schema> {
  const message = create(schema);
  fill(reflect(schema, message, false), tree, path);
  return message;
}

function fill(message: ReflectMessage, tree: Tree, path: string): void {
  const slots = slotsOf(message.desc);
  const seen = new Set<DescField>();
  for (const [key, value] of Object.entries(asMapping(tree, path))) {
    const slot = slots.get(foldKey(key));
    if (!slot) {
      const known = [...slots.values()].map(({ field }) => field.jsonName);
      throw invalid(childPath(path, key), `unknown key${suggestion(key, known)}`);
    }
    const fieldPath = childPath(path, slot.field.jsonName);
    if (seen.has(slot.field)) throw invalid(fieldPath, "this key is given twice");
    seen.add(slot.field);
    if (value !== null) setField(slot.through.reduce(enter, message), slot.field, value, fieldPath);
  }
}

function enter(message: ReflectMessage, field: DescField): ReflectMessage {
  if (field.fieldKind !== "message") return message;
  if (!message.isSet(field)) message.set(field, reflect(field.message, undefined, false));
  return message.get(field);
}

function setField(message: ReflectMessage, field: DescField, tree: Tree, path: string): void {
  if (field.fieldKind === "list") {
    const list = message.get(field);
    for (const [index, item] of asList(tree, path).entries()) {
      list.add(readValue(field, item, `${path}[${index}]`));
    }
  } else if (field.fieldKind === "map") {
    const map = message.get(field);
    for (const [key, value] of Object.entries(asMapping(tree, path))) {
      const entryPath = childPath(path, key);
      // A protobuf map is a plain object, which would lose this key.
      if (key === "__proto__") throw invalid(entryPath, "this name cannot be used");
      const filled = value ?? (field.scalar === ScalarType.STRING ? "" : null);
      map.set(
        field.mapKey === ScalarType.STRING ? key : readInt32(key, path),
        readValue(field, filled, entryPath),
      );
    }
  } else {
    message.set(field, readValue(field, tree, path));
  }
}

function readValue(field: DescField, tree: Tree, path: string): unknown {
  if (field.enum) return readEnum(field.enum, tree, path);
  if (!field.message) return readScalar(field, field.scalar, tree, path);
  const form = JSON_FORMS.get(field.message.typeName);
  return reflect(field.message, form ? form.read(tree, path) : fromGoJson(field.message, tree, path), false);
}
