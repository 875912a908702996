interface Party {
  readonly size: number;
  enter(): void;
}

/** Lets a crowd in by turns, in order. A party that is larger than a turn has one to itself. */
export class Turnstile {
  readonly #line: Party[] = [];
  #room: number;
  #isResting = false;

  /** `rest` is what separates two turns. */
  constructor(
    private readonly turnSize: number,
    private readonly rest: () => Promise<unknown>,
  ) {
    this.#room = turnSize;
  }

  pass(size: number): Promise<void> {
    return new Promise((enter) => {
      this.#line.push({ size, enter });
      this.#admit();
    });
  }

  #admit(): void {
    while (this.#room > 0 && this.#line.length > 0) {
      const { size, enter } = this.#line.shift() as Party;
      this.#room -= size;
      enter();
    }
    if (this.#room > 0 || this.#isResting) return;
    this.#isResting = true;
    const next = (): void => {
      this.#isResting = false;
      this.#room = this.turnSize;
      this.#admit();
    };
    this.rest().then(next, next);
  }
}
