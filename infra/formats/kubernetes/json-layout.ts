import type { DescField, DescMessage } from "@bufbuild/protobuf";

/** Go structs that are embedded: nested in protobuf, but flat in JSON. */
const EMBEDDED = new Set(["volumeSource", "handler", "localObjectReference", "ephemeralContainerCommon"]);

export function isEmbedded(field: DescField): boolean {
  return field.fieldKind === "message" && EMBEDDED.has(field.name);
}

/** A key of a message's JSON object. */
export interface Slot {
  readonly field: DescField;
  /** The embedded messages that lead to the field, outermost first. */
  readonly through: readonly DescField[];
}

/** Keys match whatever their letter case, and with or without underscores. */
export function foldKey(key: string): string {
  return key.toLowerCase().replaceAll("_", "");
}

function flatten(schema: DescMessage, through: readonly DescField[]): Slot[] {
  return schema.fields.flatMap((field) =>
    field.message && isEmbedded(field) ? flatten(field.message, [...through, field]) : [{ field, through }],
  );
}

const layouts = new WeakMap<DescMessage, ReadonlyMap<string, Slot>>();

/** The keys that a message's JSON object may have, by folded name. */
export function slotsOf(schema: DescMessage): ReadonlyMap<string, Slot> {
  let slots = layouts.get(schema);
  if (!slots) {
    slots = new Map(flatten(schema, []).map((slot) => [foldKey(slot.field.name), slot]));
    layouts.set(schema, slots);
  }
  return slots;
}
