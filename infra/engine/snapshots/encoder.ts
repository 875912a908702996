import { CONSTANTS, MAX_DEPTH, RECENT_TEXTS, Tag } from "./format.js";

const CHUNK_BYTES = 1 << 16;
const MAX_WHOLE = 2 ** 31 - 1;
const ASCII = /^[\0-\x7f]*$/;

export class Encoder {
  #bytes = Buffer.allocUnsafe(CHUNK_BYTES);
  #length = 0;
  #depth = 0;
  readonly #seen = new Map<object, number>();
  readonly #texts = new Map<string, number>();
  readonly #unwritten: object[] = [];
  readonly #layouts = new Map<string, number>();
  /** By its first key, which spares most objects the look-up in `#layouts`. */
  readonly #lastLayouts = new Map<string | undefined, { keys: readonly string[]; index: number }>();

  constructor(private readonly emit: (chunk: Uint8Array) => void) {}

  run(root: unknown): void {
    this.#value(root);
    // The list grows while it is read.
    for (const container of this.#unwritten) {
      if (container instanceof Map) {
        this.#count(container.size);
        for (const [key, value] of container) {
          // A key is often its value's id, and is then among the recent texts.
          this.#value(value);
          this.#value(key);
        }
      } else if (container instanceof Set || Array.isArray(container)) {
        if (container instanceof Set) this.#count(container.size);
        for (const item of container) this.#value(item);
      } else this.#fields(container);
    }
    this.emit(this.#bytes.subarray(0, this.#length));
  }

  /** Returns where to write that many bytes, which are never split between chunks. It may replace the buffer. */
  #reserve(size: number): number {
    if (this.#length + size > this.#bytes.length) {
      this.emit(this.#bytes.subarray(0, this.#length));
      this.#bytes = Buffer.allocUnsafe(Math.max(CHUNK_BYTES, size));
      this.#length = 0;
    }
    this.#length += size;
    return this.#length - size;
  }

  #count(value: number): void {
    for (let rest = value, more = true; more; rest >>>= 7) {
      more = rest > 0x7f;
      const at = this.#reserve(1);
      this.#bytes[at] = more ? rest | 0x80 : rest;
    }
  }

  #tagged(tag: Tag, count: number): void {
    this.#count(tag);
    this.#count(count);
  }

  #text(tag: Tag, text: string): void {
    const size = tag === Tag.Utf16 ? 2 * text.length : text.length;
    this.#tagged(tag, size);
    const at = this.#reserve(size);
    this.#bytes.write(text, at, size, tag === Tag.Utf16 ? "utf16le" : "latin1");
  }

  #string(text: string): void {
    const index = this.#texts.get(text);
    if (index !== undefined) {
      this.#tagged(Tag.RecentText, index);
      return;
    }
    if (this.#texts.size === RECENT_TEXTS) this.#texts.clear();
    this.#texts.set(text, this.#texts.size);
    this.#text(ASCII.test(text) ? Tag.Ascii : Tag.Utf16, text);
  }

  #number(value: number): void {
    if (Number.isInteger(value) && Math.abs(value) <= MAX_WHOLE && !Object.is(value, -0)) {
      this.#tagged(value < 0 ? Tag.Negative : Tag.Whole, Math.abs(value));
      return;
    }
    this.#count(Tag.Double);
    const at = this.#reserve(8);
    this.#bytes.writeDoubleLE(value, at);
  }

  #value(value: unknown): void {
    if (typeof value === "number") this.#number(value);
    else if (typeof value === "string") this.#string(value);
    else if (typeof value === "bigint") this.#text(Tag.BigInt, String(value));
    else if (value === undefined || value === null || typeof value === "boolean")
      this.#count(CONSTANTS.indexOf(value));
    else {
      const index = this.#seen.get(value);
      if (index === undefined) this.#introduce(value);
      else this.#tagged(Tag.Seen, index);
    }
  }

  #introduce(value: object): void {
    this.#seen.set(value, this.#seen.size);
    const prototype: unknown = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) {
      this.#layout(Object.keys(value));
      if (this.#depth < MAX_DEPTH) this.#fields(value);
      else this.#unwritten.push(value);
    } else if (value instanceof Uint8Array) {
      this.#tagged(Tag.Bytes, value.length);
      const at = this.#reserve(value.length);
      this.#bytes.set(value, at);
    } else {
      if (prototype === Array.prototype) this.#tagged(Tag.Array, (value as unknown[]).length);
      else if (prototype === Map.prototype) this.#count(Tag.Map);
      else if (prototype === Set.prototype) this.#count(Tag.Set);
      else throw new TypeError(`The state holds a ${value.constructor?.name}, which is not plain data`);
      this.#unwritten.push(value);
    }
  }

  #fields(object: object): void {
    this.#depth++;
    for (const value of Object.values(object)) this.#value(value);
    this.#depth--;
  }

  #layout(keys: readonly string[]): void {
    const last = this.#lastLayouts.get(keys[0]);
    if (last?.keys.length === keys.length && last.keys.every((key, at) => key === keys[at])) {
      this.#tagged(Tag.Object, last.index);
      return;
    }
    const text = JSON.stringify(keys);
    const index = this.#layouts.get(text) ?? this.#layouts.size;
    this.#lastLayouts.set(keys[0], { keys, index });
    this.#tagged(Tag.Object, index);
    if (index < this.#layouts.size) return;
    this.#layouts.set(text, index);
    this.#text(Tag.Utf16, text);
  }
}
