import fc from "fast-check";
import { expect, test } from "vitest";
import { formsOf, readOptions } from "./options.js";
import { readBatchScript } from "./script.js";
import { clockText, memoryText, momentText, parseBegin, parseMemory, parseTimeLimit } from "./values.js";

const FORMS = formsOf("job-name,J= comment= time,t= time-min= partition,p= parsable exclusive? label,l");
const read = (text: string | Buffer) => readBatchScript(Buffer.from(text), "job.sh", FORMS);
const pairs = ({ given }: { given: { name: string; value: string }[] }) =>
  given.map(({ name, value }) => [name, value]);

test("every spelling of a time gives its minutes, rounded up", () => {
  fc.assert(
    fc.property(fc.nat(400), fc.nat(99), fc.nat(99), fc.nat(99), (d, h, m, s) => {
      const up = Math.ceil(s / 60);
      const minutes = {
        [`${m}`]: m,
        [`${m}:${s}`]: m + up,
        [`${h}:${m}:${s}`]: 60 * h + m + up,
        [`${d}-${h}`]: 1440 * d + 60 * h,
        [`${d}-${h}:${m}`]: 1440 * d + 60 * h + m,
        [`${d}-${h}:${m}:${s}`]: 1440 * d + 60 * h + m + up,
      };
      for (const [text, wanted] of Object.entries(minutes)) {
        expect(parseTimeLimit(text)).toBe(60 * wanted);
        for (const isShort of [true, false])
          expect(parseTimeLimit(clockText(60 * wanted, isShort))).toBe(60 * wanted);
      }
    }),
  );
  for (const text of ["", "1h", "1:2:3:4", "-5", "1.5", "9".repeat(30)])
    expect(() => parseTimeLimit(text)).toThrow();
});

test("memory is binary, in either case, and reads back as it is printed", () => {
  const units = Object.entries({ "": 1, K: 1 / 1024, m: 1, MB: 1, g: 1024, GB: 1024, T: 2 ** 20 });
  fc.assert(
    fc.property(fc.nat(1e6), fc.constantFrom(...units), (count, [unit, size]) => {
      const mebibytes = parseMemory(`${count}${unit}`);
      expect(mebibytes).toBe(Math.ceil(count * size));
      if (mebibytes < 1e12) expect(parseMemory(memoryText(mebibytes))).toBe(mebibytes);
    }),
  );
  for (const text of ["", "1.5G", "lots", "4 G", "-1", "4B"])
    expect(() => parseMemory(text)).toThrow("memory");
});

test("directives read the same however they are quoted, spaced and saved", () => {
  const value = fc.string({ unit: fc.constantFrom(...'ab $#=-é"\\'), minLength: 1 });
  const spelling = fc.constantFrom("--job-name=", "--job-name ", "--job=", "-J", "-J\t");
  const save = fc.constantFrom<(text: string) => Buffer>(
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\ufeff${text}`),
    (text) => Buffer.from(text.replaceAll("\n", "\r\n")),
    (text) => Buffer.from(text.replaceAll("\n", "\r")),
    (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  );
  fc.assert(
    fc.property(value, spelling, fc.boolean(), save, (name, option, isSingle, saved) => {
      const word = isSingle ? `'${name}'` : `"${name.replace(/["\\]/g, "\\$&")}"`;
      const clean = `#!/bin/sh\n\n##SBATCH -t1\n#SBATCH ${option}${word} -lt5  # it's -p x\ntrue\n`;
      const script = read(saved(clean));
      expect(pairs(script)).toEqual([
        ["job-name", name],
        ["label", ""],
        ["time", "5"],
      ]);
      expect([script.bytes.toString(), script.warnings]).toEqual([clean, []]);
    }),
  );
});

test.for([
  ["#SBATCH\u00a0--time=5", "job.sh:2: there is a no-break space"],
  ["#SBATCH --time=5\u00a0", "no-break space"],
  ["#SBATCH \u2013time=5", "typographic dash"],
  ["#SBATCH -J \u201cfit\u201d", "typographic dash or quote"],
  ["#SBATCH -J two words", '"words" is not an option'],
  ['#SBATCH -J "open', "is not closed"],
  ["#SBATCH --time", "job.sh:2: --time: needs a value"],
  ["#SBATCH --tim=5", "ambiguous"],
  ["#SBATCH --parsable=1", "takes no value"],
  ["#SBATCH -t5 \\", "next line"],
])("%j is refused", ([line, cause]) => {
  expect(() => read(`#!/bin/sh\n${line}\ntrue\n`)).toThrow(cause);
});

test.for([
  [
    "set -e\n#SBATCH -t5",
    "job.sh:3: this directive has no effect, since it is below the first command, on line 2",
  ],
  ["  #SBATCH -t5", "only a comment"],
  ["#sbatch -t5", "only a comment"],
  ["#PBS -l nodes=2", "only #SBATCH"],
  ["python\u00a0train.py", "no-break space"],
])("%j is warned of", ([lines, cause]) => {
  expect(read(`#!/bin/sh\n${lines}\n`)).toMatchObject({
    given: [],
    warnings: [expect.stringContaining(cause as string)],
  });
});

test("options end at the command, and an optional value must be attached", () => {
  const words = readOptions(FORMS, ["--exclusive", "--part", "gpu", "job.sh", "-t", "5"]);
  expect([pairs(words), words.rest]).toEqual([
    [
      ["exclusive", ""],
      ["partition", "gpu"],
    ],
    ["job.sh", "-t", "5"],
  ]);
});

test.each([
  ["16:00", "2026-03-04T16:00:00"],
  ["9:30", "2026-03-05T09:30:00"],
  ["12am", "2026-03-05T00:00:00"],
  ["4:05 PM", "2026-03-04T16:05:00"],
  ["Midnight", "2026-03-05T00:00:00"],
  ["now+90minutes", "2026-03-04T13:30:00"],
  ["2026-05-06T07:08", "2026-05-06T07:08:00"],
])("--begin=%s at noon is %s", (text, moment) => {
  expect(momentText(parseBegin(text, Date.parse("2026-03-04T12:00")))).toBe(moment);
});

test.each(["", "16", "13pm", "25:00", "soon"])("--begin=%s is refused", (text) => {
  expect(() => parseBegin(text, 0)).toThrow("not a time");
});
