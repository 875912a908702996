// Requests for any RPC, made from its descriptor alone.
import { create, type DescField, type DescMessage, type Message, ScalarType } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";

/** The text for a string field whose name matches. The first match counts. */
export type Names = readonly (readonly [RegExp, string])[];

const MAX_DEPTH = 3;

function fill(schema: DescMessage, names: Names, depth: number): Message | undefined {
  const message = reflect(schema);
  const contentOf = (field: DescField) => {
    if (field.scalar === ScalarType.STRING)
      return names.find(([pattern]) => pattern.test(field.jsonName))?.[1];
    if (field.scalar === ScalarType.BOOL) return /^(all|expand|include)/.test(field.jsonName) || undefined;
    const inner = field.message && depth < MAX_DEPTH ? fill(field.message, names, depth + 1) : undefined;
    return inner && field.message && reflect(field.message, inner);
  };
  for (const field of schema.fields) {
    const content = field.fieldKind === "map" ? undefined : contentOf(field);
    if (content === undefined) continue;
    if (field.fieldKind === "list") message.get(field).add(content);
    else message.set(field, content);
  }
  return schema.fields.some((field) => message.isSet(field)) ? message.message : undefined;
}

/** A request that names whatever its fields can name, and asks for as much as its flags allow. */
export function requestNaming(schema: DescMessage, names: Names): Message {
  return fill(schema, names, 1) ?? create(schema);
}
