// What connect-es needs of `Headers`, for the bundled verbs. Node's own class loads all of `fetch`, which is a fifth of
// a short command's time, and so does `headers-polyfill`. `node:http2` checks the names and values.
export class Headers {
  #values = new Map();

  constructor(init = []) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init))
      this.append(name, value);
  }

  has(name) {
    return this.#values.has(name.toLowerCase());
  }

  get(name) {
    return this.#values.get(name.toLowerCase()) ?? null;
  }

  set(name, value) {
    this.#values.set(name.toLowerCase(), String(value).trim());
  }

  append(name, value) {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  delete(name) {
    this.#values.delete(name.toLowerCase());
  }

  forEach(visit) {
    for (const [name, value] of this) visit(value, name, this);
  }

  [Symbol.iterator]() {
    return this.#values.entries();
  }
}
