import { createHash } from "node:crypto";
import { contentOf, fieldsOf, wrap } from "./wire.js";

const MAX_DEPTH = 300;

type Part = "value" | "list" | "dict" | "namedTuple" | "pair" | "typeSpec";

/** The ways from a tensorflow.StructuredValue to the maps in it, by field number. */
const LAYOUT: Record<Part, Readonly<Record<number, Part>>> = {
  value: { 34: "typeSpec", 51: "list", 52: "list", 53: "dict", 54: "namedTuple" },
  list: { 1: "value" },
  dict: { 1: "pair" },
  namedTuple: { 2: "pair" },
  pair: { 2: "value" },
  typeSpec: { 2: "value" },
};

function canonical(message: Uint8Array, part: Part, depth: number): Uint8Array {
  if (depth > MAX_DEPTH) return message;
  const fields = fieldsOf(message).map((field) => {
    const inner = LAYOUT[part][field.number];
    return inner
      ? Buffer.concat(wrap(field.number, [canonical(contentOf(field), inner, depth + 1)]))
      : field.raw;
  });
  return Buffer.concat(part === "dict" ? fields.sort(Buffer.compare) : fields);
}

/** Two trainers encode the keys of one spec in different orders, and must still get the same hash. */
export function elementSpecHash(spec: Uint8Array = new Uint8Array()): string {
  let bytes = spec;
  try {
    bytes = canonical(spec, "value", 0);
  } catch {
    // The dispatcher only passes a spec on, so one that it cannot read is compared as it is.
  }
  return createHash("sha256").update(bytes).digest("hex");
}
