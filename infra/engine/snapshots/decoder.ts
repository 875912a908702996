import { CONSTANTS, MAX_DEPTH, RECENT_TEXTS, Tag } from "./format.js";

/** Compiled, since objects that are copied, or given their keys in a loop, are larger and slower to make. */
interface Layout {
  create(): object;
  fill(object: object, next: () => unknown): void;
}

function layoutOf(keys: readonly string[]): Layout {
  const names = keys.map((key) => JSON.stringify(key));
  // A literal takes a bare "__proto__" for the prototype.
  const fields = names.map((name) => `${name === '"__proto__"' ? `[${name}]` : name}: null`).join();
  const steps = names.map((name) => `object[${name}] = next();`).join("");
  return new Function(`return { create: () => ({ ${fields} }), fill(object, next) { ${steps} } };`)();
}

export class Decoder {
  #bytes: Buffer = Buffer.alloc(0);
  #at = 0;
  #depth = 0;
  #texts: string[] = [];
  readonly #seen: object[] = [];
  readonly #unread: object[] = [];
  readonly #layouts: Layout[] = [];
  /** Of the plain objects among `#unread`. */
  readonly #deepLayouts = new Map<object, Layout>();
  readonly #next = (): unknown => this.#value();

  constructor(private readonly chunks: Iterator<Uint8Array>) {}

  run(): unknown {
    const root = this.#value();
    for (const container of this.#unread) {
      if (container instanceof Map) {
        for (let left = this.#count(); left > 0; left--) {
          const value = this.#value();
          container.set(this.#value(), value);
        }
      } else if (container instanceof Set) {
        for (let left = this.#count(); left > 0; left--) container.add(this.#value());
      } else if (Array.isArray(container)) {
        for (let index = 0; index < container.length; index++) container[index] = this.#value();
      } else this.#fill(container, this.#deepLayouts.get(container) as Layout);
    }
    return root;
  }

  /** Returns where that many bytes start. It may replace the buffer. */
  #take(size: number): number {
    while (this.#at + size > this.#bytes.length) {
      const { done, value } = this.chunks.next();
      if (done) throw new RangeError("The data is cut short");
      this.#bytes = Buffer.from(value.buffer, value.byteOffset, value.length);
      this.#at = 0;
    }
    this.#at += size;
    return this.#at - size;
  }

  #count(): number {
    for (let value = 0, shift = 0; ; shift += 7) {
      const at = this.#take(1);
      const byte = this.#bytes[at] as number;
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  #text(tag: Tag): string {
    const start = this.#take(this.#count());
    return this.#bytes.toString(tag === Tag.Utf16 ? "utf16le" : "latin1", start, this.#at);
  }

  #value(): unknown {
    const tag: Tag = this.#count();
    if (tag <= Tag.True) return CONSTANTS[tag];
    if (tag === Tag.Seen) return this.#seen[this.#count()];
    if (tag === Tag.Whole) return this.#count();
    if (tag === Tag.Negative) return -this.#count();
    if (tag === Tag.RecentText) return this.#texts[this.#count()];
    if (tag === Tag.BigInt) return BigInt(this.#text(tag));
    if (tag === Tag.Object) return this.#object();
    if (tag === Tag.Double) {
      const at = this.#take(8);
      return this.#bytes.readDoubleLE(at);
    }
    if (tag === Tag.Ascii || tag === Tag.Utf16) {
      if (this.#texts.length === RECENT_TEXTS) this.#texts = [];
      return this.#texts[this.#texts.push(this.#text(tag)) - 1];
    }
    const value = this.#create(tag);
    this.#seen.push(value);
    if (tag !== Tag.Bytes) this.#unread.push(value);
    return value;
  }

  #create(tag: Tag): object {
    if (tag === Tag.Array) return new Array(this.#count());
    if (tag === Tag.Map) return new Map();
    if (tag === Tag.Set) return new Set();
    const start = this.#take(this.#count());
    return new Uint8Array(this.#bytes.subarray(start, this.#at));
  }

  #object(): object {
    const index = this.#count();
    this.#layouts[index] ??= layoutOf(JSON.parse(this.#text(this.#count())));
    const layout = this.#layouts[index];
    const object = layout.create();
    this.#seen.push(object);
    if (this.#depth < MAX_DEPTH) this.#fill(object, layout);
    else {
      this.#unread.push(object);
      this.#deepLayouts.set(object, layout);
    }
    return object;
  }

  #fill(object: object, layout: Layout): void {
    this.#depth++;
    layout.fill(object, this.#next);
    this.#depth--;
  }
}
