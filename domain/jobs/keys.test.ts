import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { rememberingLast } from "./keys.js";

const { data } = fc.letrec((tie) => ({
  data: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom(0, 1, "", "0", false, null),
    fc.array(tie("data"), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom("a", "b", "0"), tie("data"), { maxKeys: 2 }),
  ),
}));

test("a key is made anew exactly when the data differs from the last", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(data, fc.boolean()), { size: "medium" }), (steps) => {
      const texts = steps.flatMap(([value, twice]) => Array(twice ? 2 : 1).fill(JSON.stringify(value)));
      const make = vi.fn((value) => JSON.stringify(value));
      const keyOf = rememberingLast(make);
      expect(texts.map((text) => keyOf(JSON.parse(text)))).toEqual(texts);
      expect(make).toHaveBeenCalledTimes(texts.filter((text, index) => text !== texts[index - 1]).length);
    }),
  );
});
