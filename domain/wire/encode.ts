import { type DescField, type DescMessage, type MessageShape, toBinary } from "@bufbuild/protobuf";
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

const SLAB_BYTES = 256 * 1024;
const MAX_MESSAGE_BYTES = 32 * 1024;
/** A message that finds no room is written again, to a slab of its own that is so many times larger. */
const GROWTH = 8;
const MAX_SLAB_BYTES = 2 ** 30;
/** One that fills such a slab with small parts moves to a larger one this far before the end, and goes on. */
const MARGIN_BYTES = 4 * 1024;
const SHORT_STRING = 64;
const utf8 = new TextEncoder();

/** Messages are written one after another into a shared buffer, since allocating one for each is slow. */
class Writer {
  slab = new Uint8Array(0);
  view = new DataView(this.slab.buffer);
  /** Those of the message that is being written. */
  start = 0;
  end = 0;

  renew(bytes: number): void {
    this.slab = new Uint8Array(bytes);
    this.view = new DataView(this.slab.buffer);
    this.end = 0;
  }

  /** Called between two parts, near or past the slab's end. */
  grow(): void {
    const { slab, start, end } = this;
    if (end > slab.length) throw UNUSUAL;
    if (start > 0 || slab.length * GROWTH > MAX_SLAB_BYTES) return;
    this.renew(slab.length * GROWTH);
    this.slab.set(slab);
    this.end = end;
  }

  /** Writes past the slab's end are dropped, and noticed by `end`. */
  varint(value: number): void {
    let rest = value;
    for (; rest > 127; rest = Math.floor(rest / 128)) this.slab[this.end++] = (rest % 128) | 128;
    this.slab[this.end++] = rest;
  }

  double(value: number): void {
    this.view.setFloat64(this.#take(8), value, true);
  }

  fixed64(value: bigint): void {
    this.view.setBigUint64(this.#take(8), value, true);
  }

  bytes(value: Uint8Array): void {
    this.varint(value.length);
    this.slab.set(value, this.#take(value.length));
  }

  /** Gives the offset at which so many bytes go. */
  #take(bytes: number): number {
    this.end += bytes;
    if (this.end > this.slab.length) throw UNUSUAL;
    return this.end - bytes;
  }

  string(value: string): void {
    const { slab, end } = this;
    const { length } = value;
    let bits = length > SHORT_STRING ? 128 : 0;
    for (let index = 0; index < length && bits < 128; index++) {
      const code = value.charCodeAt(index);
      slab[end + 1 + index] = code;
      bits |= code;
    }
    const isPlain = bits < 128 || end + length >= slab.length;
    const { read, written } = isPlain
      ? { read: length, written: length }
      : utf8.encodeInto(value, slab.subarray(end + 1));
    this.#take(1 + (read < length ? slab.length : written));
    this.close(end + 1);
  }

  /** Puts the length of what has been written since `start` in the byte before it, or makes more room. */
  close(start: number): void {
    const { end } = this;
    const length = end - start;
    if (length < 128) {
      this.slab[start - 1] = length;
      return;
    }
    const extra = length < 2 ** 14 ? 1 : length < 2 ** 21 ? 2 : length < 2 ** 28 ? 3 : 4;
    this.slab.copyWithin(start + extra, start, end);
    this.end = start - 1;
    this.varint(length);
    this.end = end + extra;
  }
}

const w = new Writer();

const WRITES: Record<Exclude<Kind, "message">, string> = {
  string: `if (typeof v !== "string") ${GIVE_UP} w.string(v);`,
  bytes: `if (!(v instanceof Uint8Array)) ${GIVE_UP} w.bytes(v);`,
  bool: `if (typeof v !== "boolean") ${GIVE_UP} w.varint(+v);`,
  double: `if (typeof v !== "number" || v !== v || Object.is(v, -0)) ${GIVE_UP} w.double(v);`,
  int32: `if ((v & 0x7fffffff) !== v) ${GIVE_UP} w.varint(v);`,
  uint32: `if (v >>> 0 !== v) ${GIVE_UP} w.varint(v);`,
  int64: `if (typeof v !== "bigint" || v < 0n || v > ${Number.MAX_SAFE_INTEGER}n) ${GIVE_UP} w.varint(Number(v));`,
  fixed64: `if (typeof v !== "bigint" || BigInt.asUintN(64, v) !== v) ${GIVE_UP} w.fixed64(v);`,
};

const delimited = (body: string): string => `{ const start = ++w.end; ${body} w.close(start); }`;

/** Writes `v`, which holds the field's value, or one of a list's. */
function valueSource(field: DescField, number: number, nameOf: (other: DescMessage) => string): string {
  const kind = kindOfField(field);
  if (!kind) return GIVE_UP;
  const tag = `w.varint(${number * 8 + wireTypeOf(kind)});`;
  return tag + (kind === "message" ? delimited(`${nameOf(field.message as DescMessage)}(v);`) : WRITES[kind]);
}

function fieldSource(field: DescField, nameOf: (other: DescMessage) => string): string {
  const { localName, number, oneof, fieldKind } = field;
  const [own, value] = [at("m", localName), valueSource(field, fieldKind === "map" ? 2 : number, nameOf)];
  if (oneof) {
    const group = at("m", oneof.localName);
    return `if (${group}.case === ${JSON.stringify(localName)}) { const v = ${group}.value; ${value} }`;
  }
  const kind = kindOfField(field);
  if (kind && kind !== "message" && isPacked(field)) {
    const values = delimited(`for (const v of ${own}) { ${WRITES[kind]} }`);
    return `if (${own}.length > 0) { w.varint(${number * 8 + 2}); ${values} }`;
  }
  if (fieldKind === "list") return `for (const v of ${own}) { ${value} }`;
  if (fieldKind === "map") {
    const entry = delimited(`w.varint(10); w.string(key); ${value}`);
    return `for (const key of Object.keys(${own})) { const v = ${own}[key]; w.varint(${number * 8 + 2}); ${entry} }`;
  }
  const zero = zeroOf(field);
  const isNotZero = zero.startsWith("new") ? "v.length !== 0" : `!Object.is(v, ${zero})`;
  return `{ const v = ${own}; if (${isOptional(field) ? "v !== undefined" : isNotZero}) { ${value} } }`;
}

const encoderOf = perMessage((schema) =>
  compile<(message: unknown) => void>(schema, { w }, ({ typeName, fields }, nameOf) => {
    const sorted = fields.toSorted((a, b) => a.number - b.number);
    return `(m) {
      if (m.$typeName !== ${JSON.stringify(typeName)} || m.$unknown !== undefined) ${GIVE_UP}
      if (w.end + ${MARGIN_BYTES} > w.slab.length) w.grow();
      ${sorted.map((field) => fieldSource(field, nameOf)).join("\n")}
    }`;
  }),
);

/** The same bytes as `toBinary`. They share a large buffer, so copy them if they are to be kept. */
export function encode<Schema extends DescMessage>(
  schema: Schema,
  message: MessageShape<Schema>,
): Uint8Array {
  const encoder = encoderOf(schema);
  if (!encoder) return toBinary(schema, message);
  if (w.end + MAX_MESSAGE_BYTES > w.slab.length) w.renew(SLAB_BYTES);
  try {
    for (;;) {
      const start = w.end;
      w.start = start;
      let thrown: unknown = UNUSUAL;
      try {
        encoder(message);
        if (w.end <= w.slab.length) return w.slab.subarray(start, w.end);
      } catch (error) {
        thrown = error;
      }
      const wanted = Math.max(w.end - start + SLAB_BYTES, w.slab.length * GROWTH);
      if (w.end <= w.slab.length || w.slab.length >= MAX_SLAB_BYTES) {
        w.end = start;
        return fallBack("encode", schema, thrown, () => toBinary(schema, message));
      }
      w.renew(start > 0 && w.end - start < SLAB_BYTES ? SLAB_BYTES : Math.min(wanted, MAX_SLAB_BYTES));
    }
  } finally {
    if (w.slab.length > SLAB_BYTES) w.renew(0);
  }
}
