// Plain data to bytes and back, keeping shared references, cycles and order. `v8.serialize` recurses, so a
// long chain of dependent jobs overflows its stack, and it repeats every key of every object.
//
// The first mention of a container only creates it. Its content follows later, in the order of creation.

enum Tag {
  Undefined,
  Null,
  False,
  True,
  Whole,
  Negative,
  Double,
  BigInt,
  Ascii,
  Utf16,
  Bytes,
  Seen,
  Array,
  Map,
  Set,
  Object,
}

const CONSTANTS = [undefined, null, false, true];
const FIRST_CAPACITY = 1 << 16;
const MAX_WHOLE = 2 ** 31 - 1;
const ASCII = /^[\0-\x7f]*$/;

type Fields = Record<string, unknown>;

class Encoder {
  #bytes = Buffer.allocUnsafe(FIRST_CAPACITY);
  #length = 0;
  readonly #seen = new Map<unknown, number>();
  readonly #containers: object[] = [];
  readonly #layouts = new Map<string, number>();

  run(root: unknown): Uint8Array {
    this.#value(root);
    // The list grows while it is read.
    for (const container of this.#containers) {
      if (container instanceof Map) {
        this.#count(container.size);
        for (const [key, value] of container) {
          this.#value(key);
          this.#value(value);
        }
      } else if (container instanceof Set || Array.isArray(container)) {
        this.#count(container instanceof Set ? container.size : container.length);
        for (const item of container) this.#value(item);
      } else for (const value of Object.values(container)) this.#value(value);
    }
    return this.#bytes.subarray(0, this.#length);
  }

  /** Returns where to write. It may replace the buffer. */
  #reserve(size: number): number {
    const start = this.#length;
    this.#length += size;
    if (this.#length > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * this.#length);
    return start;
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
    else if (typeof value === "bigint") this.#text(Tag.BigInt, String(value));
    else if (value === undefined || value === null || typeof value === "boolean")
      this.#count(CONSTANTS.indexOf(value));
    else {
      const index = this.#seen.get(value);
      if (index === undefined) this.#introduce(value);
      else this.#tagged(Tag.Seen, index);
    }
  }

  #introduce(value: NonNullable<unknown>): void {
    this.#seen.set(value, this.#seen.size);
    if (typeof value === "string") this.#text(ASCII.test(value) ? Tag.Ascii : Tag.Utf16, value);
    else if (value instanceof Uint8Array) {
      this.#tagged(Tag.Bytes, value.length);
      const at = this.#reserve(value.length);
      this.#bytes.set(value, at);
    } else {
      const prototype: unknown = Object.getPrototypeOf(value);
      if (prototype === Object.prototype) this.#layout(Object.keys(value));
      else if (prototype === Array.prototype) this.#count(Tag.Array);
      else if (prototype === Map.prototype) this.#count(Tag.Map);
      else if (prototype === Set.prototype) this.#count(Tag.Set);
      else throw new TypeError(`The state holds a ${value.constructor?.name}, which is not plain data`);
      this.#containers.push(value);
    }
  }

  #layout(keys: readonly string[]): void {
    const text = JSON.stringify(keys);
    const known = this.#layouts.get(text);
    this.#tagged(Tag.Object, known ?? this.#layouts.size);
    if (known !== undefined) return;
    this.#layouts.set(text, this.#layouts.size);
    this.#text(Tag.Utf16, text);
  }
}

interface Layout {
  readonly keys: readonly string[];
  /** Copies of it are compact, whereas an object that is given its keys one by one becomes a hash table. */
  readonly template: Fields;
}

class Decoder {
  #at = 0;
  readonly #seen: unknown[] = [];
  readonly #containers: object[] = [];
  /** Of each plain object among the containers, in order. */
  readonly #keys: (readonly string[])[] = [];
  readonly #layouts: Layout[] = [];

  constructor(private readonly bytes: Buffer) {}

  run(): unknown {
    const root = this.#value();
    let objects = 0;
    for (const container of this.#containers) {
      if (container instanceof Map) {
        for (let left = this.#count(); left > 0; left--) container.set(this.#value(), this.#value());
      } else if (container instanceof Set) {
        for (let left = this.#count(); left > 0; left--) container.add(this.#value());
      } else if (Array.isArray(container)) {
        for (let left = this.#count(); left > 0; left--) container.push(this.#value());
      } else for (const key of this.#keys[objects++] ?? []) (container as Fields)[key] = this.#value();
    }
    return root;
  }

  #count(): number {
    for (let value = 0, shift = 0; ; shift += 7) {
      const byte = this.bytes[this.#at++];
      if (byte === undefined) throw new RangeError("The data is cut short");
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  /** Returns where they start. */
  #skip(size: number): number {
    this.#at += size;
    return this.#at - size;
  }

  #text(tag: Tag): string {
    const start = this.#skip(this.#count());
    return this.bytes.toString(tag === Tag.Utf16 ? "utf16le" : "latin1", start, this.#at);
  }

  #value(): unknown {
    const tag: Tag = this.#count();
    if (tag <= Tag.True) return CONSTANTS[tag];
    if (tag === Tag.Seen) return this.#seen[this.#count()];
    if (tag === Tag.Whole) return this.#count();
    if (tag === Tag.Negative) return -this.#count();
    if (tag === Tag.Double) return this.bytes.readDoubleLE(this.#skip(8));
    if (tag === Tag.BigInt) return BigInt(this.#text(tag));
    const value = this.#create(tag);
    this.#seen.push(value);
    if (tag >= Tag.Array) this.#containers.push(value as object);
    return value;
  }

  #create(tag: Tag): unknown {
    if (tag === Tag.Object) return this.#object();
    if (tag === Tag.Array) return [];
    if (tag === Tag.Map) return new Map();
    if (tag === Tag.Set) return new Set();
    if (tag !== Tag.Bytes) return this.#text(tag);
    const start = this.#skip(this.#count());
    return new Uint8Array(this.bytes.subarray(start, this.#at));
  }

  #object(): Fields {
    const layout = this.#layouts[this.#count()] ?? this.#newLayout();
    this.#keys.push(layout.keys);
    return { ...layout.template };
  }

  #newLayout(): Layout {
    const keys: string[] = JSON.parse(this.#text(this.#count()));
    const layout = { keys, template: Object.fromEntries(keys.map((key) => [key, null])) };
    this.#layouts.push(layout);
    return layout;
  }
}

export function encodeData(root: unknown): Uint8Array {
  return new Encoder().run(root);
}

export function decodeData(bytes: Uint8Array): unknown {
  return new Decoder(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)).run();
}
