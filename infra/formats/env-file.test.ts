import fc from "fast-check";
import { expect, test } from "vitest";
import { parseEnvFile } from "./env-file.js";

const parse = (text, encoding: BufferEncoding = "utf8") => parseEnvFile(Buffer.from(text, encoding), "f");
const FILE = `# Keys
A=1
  export B = two words  # why

C='$A \\n # kept'
D="say \\"hi\\"\\n\\d" # why
E=
F=a#b=c
G="two
lines"
A=later`;
const READ = {
  A: "later",
  B: "two words",
  C: "$A \\n # kept",
  D: 'say "hi"\n\\d',
  E: "",
  F: "a#b=c",
  G: "two\nlines",
};

test.each([
  ["plain", FILE, "utf8"],
  ["with a BOM and CRLF", `\ufeff${FILE}\n`.replaceAll("\n", "\r\n"), "utf8"],
  ["as UTF-16", `\ufeff${FILE}`, "utf16le"],
] as const)("an env file is read, saved %s", (_, text, encoding) => {
  expect(parse(text, encoding)).toEqual(READ);
});

test.each(["hunter2", "1A=hunter2", "A-B=hunter2", 'A="hunter2', "A='hunter2' x", "A=hunter2\0"])(
  "the line %j is refused by its number, and not shown",
  (line) => {
    expect(() => parse(`OK=1\n\n${line}\n`)).toThrow(/^f:3: (?!.*hunter2)/s);
  },
);

test("any value survives double quotes", () => {
  const value = fc.string({ unit: fc.constantFrom(..."'\"\\$#= \n\tané😀") });
  const property = fc.property(fc.dictionary(fc.stringMatching(/^[A-Z]\w{0,5}$/), value), (env) => {
    const lines = Object.entries(env).map(([name, text]) => `${name}="${text.replace(/["\\]/g, "\\$&")}"`);
    expect(parse(lines.join("\n"))).toEqual({ ...env });
  });
  fc.assert(property);
});
