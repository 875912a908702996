import { type DescField, type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { getTextEncoding } from "@bufbuild/protobuf/wire";
import {
  at,
  compile,
  fallBack,
  GIVE_UP,
  isOptional,
  isPacked,
  type Kind,
  kindOfField,
  perMessage,
  UNUSUAL,
  wireTypeOf,
  zeroOf,
} from "./source.js";

const MAX_DEPTH = 32;
const SHORT_STRING = 40;
/** Seven bytes of a varint always fit a double. */
const MAX_VARINT_SCALE = 128 ** 6;
const NOTHING = new Uint8Array(0);
const CODES = Array.from({ length: SHORT_STRING + 1 }, (_, length) => Array<number>(length).fill(0));

class Reader {
  data: Uint8Array = NOTHING;
  offset = 0;

  varint(max = Number.MAX_SAFE_INTEGER): number {
    let value = 0;
    for (let scale = 1; scale <= MAX_VARINT_SCALE; scale *= 128) {
      const byte = this.data[this.offset++] ?? 128;
      value += (byte & 127) * scale;
      // A last byte of 0 is padding, which no encoder writes.
      if (byte < 128 && value <= max && (byte > 0 || scale === 1)) return value;
      if (byte < 128) break;
    }
    throw UNUSUAL;
  }

  /** Reads a length, and gives the offset at which it ends. */
  until(): number {
    const end = this.varint() + this.offset;
    if (end > this.data.length) throw UNUSUAL;
    return end;
  }

  eightBytes(): DataView {
    const { buffer, byteOffset, length } = this.data;
    this.offset += 8;
    if (this.offset > length) throw UNUSUAL;
    return new DataView(buffer, byteOffset + this.offset - 8, 8);
  }

  bytes(): Uint8Array {
    const [end, start] = [this.until(), this.offset];
    this.offset = end;
    return this.data.subarray(start, end);
  }

  string(): string {
    const end = this.until();
    const { data, offset } = this;
    this.offset = end;
    const codes = CODES[end - offset];
    let bits = codes ? 0 : 128;
    for (let index = 0; codes && index < codes.length; index++) {
      const code = data[offset + index] ?? 0;
      codes[index] = code;
      bits |= code;
    }
    if (codes && bits < 128) return String.fromCharCode.apply(null, codes);
    return getTextEncoding().decodeUtf8(data.subarray(offset, end), true);
  }
}

const r = new Reader();

const READS: Record<Exclude<Kind, "message">, string> = {
  string: "r.string()",
  bytes: "r.bytes()",
  bool: "r.varint(1) === 1",
  double: "r.eightBytes().getFloat64(0, true)",
  fixed64: "r.eightBytes().getBigUint64(0, true)",
  int32: "r.varint(0x7fffffff)",
  uint32: "r.varint(0xffffffff)",
  int64: "BigInt(r.varint())",
};

function caseSource(field: DescField, nameOf: (other: DescMessage) => string): string {
  const kind = kindOfField(field);
  if (!kind) return "";
  const { localName, number, oneof, fieldKind } = field;
  const own = at("m", oneof?.localName ?? localName);
  const value =
    kind === "message" ? `${nameOf(field.message as DescMessage)}(r.until(), depth + 1)` : READS[kind];
  const when = (body: string): string => `case ${number * 8 + wireTypeOf(kind)}: { ${body} break; }`;
  if (isPacked(field)) {
    return `case ${number * 8 + 2}: { const last = r.until();
      while (r.offset < last) ${own}.push(${value}); if (r.offset !== last) ${GIVE_UP} break; }`;
  }
  if (fieldKind === "list") return when(`${own}.push(${value});`);
  if (fieldKind === "map") {
    return when(`const last = r.until(); if (r.varint() !== 10) ${GIVE_UP}
      const key = r.string(); if (key === "__proto__" || r.varint() !== 18) ${GIVE_UP}
      ${own}[key] = ${value}; if (r.offset !== last) ${GIVE_UP}`);
  }
  // A message that comes twice is merged.
  if (oneof)
    return when(
      `if (${own}.case) ${GIVE_UP} ${own} = { case: ${JSON.stringify(localName)}, value: ${value} };`,
    );
  return when(`${kind === "message" ? `if (${own}) ${GIVE_UP}` : ""} ${own} = ${value};`);
}

const decodersWithout = (skipped?: DescField) =>
  perMessage((schema) =>
    compile<(end: number, depth: number) => unknown>(
      schema,
      { r },
      ({ typeName, members, fields }, nameOf) => {
        const zeros = members
          .filter((member) => member.kind === "oneof" || !isOptional(member))
          .map(
            (member) =>
              `${JSON.stringify(member.localName)}: ${member.kind === "oneof" ? "{ case: undefined }" : zeroOf(member)}`,
          );
        return `(end, depth) {
      const m = { $typeName: ${JSON.stringify(typeName)}, ${zeros.join(", ")} };
      if (depth > ${MAX_DEPTH}) ${GIVE_UP}
      while (r.offset < end) switch (r.varint()) {
        ${fields.map((field) => (field === skipped ? `case ${field.number * 8 + 2}: r.offset = r.until(); break;` : caseSource(field, nameOf))).join("\n")}
        default: ${GIVE_UP}
      }
      if (r.offset !== end) ${GIVE_UP}
      return m;
    }`;
      },
    ),
  );

/** Gives a `decode` that may step over a field of messages, for a reader that never looks at it. */
export function decodingWithout(skipped?: DescField) {
  const decoderOf = decodersWithout(skipped);
  return <Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> => {
    const decoder = decoderOf(schema);
    if (!decoder) return fromBinary(schema, bytes);
    r.data = bytes;
    r.offset = 0;
    try {
      return decoder(bytes.length, 0) as MessageShape<Schema>;
    } catch (thrown) {
      return fallBack("decode", schema, thrown, () => fromBinary(schema, bytes));
    } finally {
      r.data = NOTHING;
    }
  };
}

/** The same message, or the same error, as `fromBinary`. */
export const decode = decodingWithout();
