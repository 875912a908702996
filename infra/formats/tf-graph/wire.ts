// TensorFlow's graphs are read field by field, so that all we do not understand reaches workers intact.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

const MAX_FIELDS = 1_000_000;
const COPIED_BYTES = 65_536;
const utf8 = new TextDecoder("utf-8", { fatal: true });

export interface Field {
  readonly number: number;
  readonly wireType: WireType;
  /** With its tag and length. */
  readonly raw: Uint8Array;
  readonly value: Uint8Array;
}

export function fieldsOf(message: Uint8Array): Field[] {
  const reader = new BinaryReader(message);
  const fields: Field[] = [];
  while (reader.pos < reader.len) {
    const start = reader.pos;
    const [number, wireType] = reader.tag();
    const value = wireType === WireType.LengthDelimited ? reader.bytes() : reader.skip(wireType, number);
    fields.push({ number, wireType, value, raw: message.subarray(start, reader.pos) });
    if (fields.length > MAX_FIELDS) throw new Error(`a message in it has more than ${MAX_FIELDS} fields`);
  }
  return fields;
}

/** The content of a field that must be a message, a string or bytes. */
export function contentOf({ number, wireType, value }: Field): Uint8Array {
  if (wireType !== WireType.LengthDelimited) throw new Error(`field ${number} has the wrong type`);
  return value;
}

export function allOf(fields: readonly Field[], number: number): Uint8Array[] {
  return fields.filter((field) => field.number === number).map(contentOf);
}

/** A field that is absent reads as empty. */
export function oneOf(fields: readonly Field[], number: number): Uint8Array {
  return allOf(fields, number).at(-1) ?? new Uint8Array();
}

export function textOf(bytes: Uint8Array): string {
  return utf8.decode(bytes);
}

/** Packed or not. */
export function integersOf(fields: readonly Field[], number: number): bigint[] {
  const integers: bigint[] = [];
  for (const field of fields) {
    if (field.number !== number) continue;
    const reader = new BinaryReader(field.wireType === WireType.Varint ? field.value : contentOf(field));
    while (reader.pos < reader.len && integers.length < MAX_FIELDS) integers.push(BigInt(reader.int64()));
  }
  return integers;
}

/** A length-delimited field, in parts, so that a large constant is not copied at each level. */
export function wrap(number: number, parts: readonly Uint8Array[]): Uint8Array[] {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const all = [new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(length).finish(), ...parts];
  return length > COPIED_BYTES ? all : [Buffer.concat(all)];
}
