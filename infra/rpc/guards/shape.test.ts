import { fromJson, toBinary } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Note } from "../testing/echo.js";
import { checkBinaryShape, checkJsonShape } from "./shape.js";

const ROOMY = { nesting: 1000, fields: 1e6 };
const childrenOf = (json) => (typeof json === "object" && json !== null ? Object.values(json) : undefined);
const deepest = (depths) => Math.max(0, ...depths);

test("JSON's depth is found exactly, whatever its strings hold", () => {
  const depthOf = (json) => (childrenOf(json) ? 1 + deepest(childrenOf(json).map(depthOf)) : 0);
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const json = ['"[{\\', value];
      const check = (nesting) => () =>
        checkJsonShape(Buffer.from(JSON.stringify(json)), { ...ROOMY, nesting });
      expect(check(depthOf(json))).not.toThrow();
      expect(check(depthOf(json) - 1)).toThrow("levels deep");
    }),
  );
});

test("a message's depth is found exactly, through lists and maps", () => {
  // A list is a Value around a ListValue. An object is a Value around a Struct, around its entries.
  const depthOf = (json) => {
    const step = Array.isArray(json) ? 0 : 1;
    return childrenOf(json) ? 2 + deepest(childrenOf(json).map((child) => step + depthOf(child))) : 1;
  };
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 5 }), (json) => {
      fc.pre(!JSON.stringify(json).includes("__proto__"));
      const bytes = toBinary(ValueSchema, fromJson(ValueSchema, json));
      const check = (nesting) => () => checkBinaryShape(ValueSchema, bytes, { ...ROOMY, nesting });
      expect(check(depthOf(json))).not.toThrow();
      expect(check(depthOf(json) - 1)).toThrow("levels deep");
    }),
  );
});

test("packed numbers count as items, and the bytes of a blob do not", () => {
  const check = (json) => () =>
    checkBinaryShape(Note, toBinary(Note, fromJson(Note, json)), { ...ROOMY, fields: 10 });
  expect(check({ numbers: Array(9).fill(1) })).not.toThrow();
  expect(check({ numbers: Array(11).fill(1) })).toThrow("more than 10 fields");
  expect(check({ data: "AAAA".repeat(100) })).not.toThrow();
});
