import fc from "fast-check";
import { expect, test } from "vitest";
import { createKeyStore, keysUnder, normalizeKey, putKey, removeTree } from "./key-store.js";

const key = fc.stringMatching(/^[ab/]{0,6}$/).map(normalizeKey);

test("the store lists and deletes as a plain set of paths would", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.boolean(), key)), key, (steps, directory) => {
      const store = createKeyStore();
      let model: string[] = [];
      for (const [puts, path] of steps) {
        if (puts) putKey(store, path, { value: Uint8Array.of(1), task: undefined, incarnation: 0n });
        else removeTree(store, path);
        model = puts
          ? [...new Set([...model, path])]
          : model.filter((other) => !`${other}/`.startsWith(`${path}/`));
      }
      expect([...store.values.keys()].sort()).toEqual(model.sort());
      expect(keysUnder(store, directory).sort()).toEqual(
        model.filter((path) => path.startsWith(`${directory}/`)),
      );
    }),
  );
});
