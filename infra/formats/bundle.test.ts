import {
  chmodSync,
  linkSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { Header } from "tar";
import { afterAll, expect, test } from "vitest";
import { packBundle, unpackBundle } from "./bundle.js";

const root = mkdtempSync(join(tmpdir(), "muster-bundle-"));
afterAll(() => rmSync(root, { recursive: true }));

/** Unpacks beside an empty directory, `outside`. */
async function unpacked(bytes: Uint8Array) {
  const box = mkdtempSync(join(root, "box-"));
  const [file, dir, outside] = ["bundle", "copy", "outside"].map((name) => join(box, name));
  writeFileSync(file, bytes);
  for (const each of [dir, outside]) mkdirSync(each);
  const problem = await unpackBundle(file, dir).then(
    () => "",
    ({ message }) => message,
  );
  return { box, dir, outside, problem };
}

function archiveOf(entries): Buffer {
  const blocks = entries.map((entry) => {
    const header = new Header({ mode: 0o644, size: 0, mtime: new Date(0), ...entry });
    header.encode();
    return header.block;
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

test("files, modes, empty directories and links come out as they went in, and the same tree gives the same bytes", async () => {
  const from = mkdtempSync(join(root, "from-"));
  const long = `é ${"x".repeat(200)}`;
  for (const name of ["@run", long]) writeFileSync(join(from, name), name);
  chmodSync(join(from, "@run"), 0o4755);
  linkSync(join(from, "@run"), join(from, "twin"));
  mkdirSync(join(from, "empty"));
  symlinkSync("/datasets", join(from, "data"));
  const bytes = await packBundle(from, readdirSync(from));
  expect(await packBundle(from, readdirSync(from))).toEqual(bytes);
  const { dir, problem } = await unpacked(bytes);
  expect([problem, readdirSync(dir)]).toEqual(["", readdirSync(from)]);
  expect([long, "twin"].map((name) => readFileSync(join(dir, name), "utf8"))).toEqual([long, "@run"]);
  expect(lstatSync(join(dir, "@run")).mode & 0o7100).toBe(0o100);
  expect(readlinkSync(join(dir, "data"))).toBe("/datasets");
});

test.each([
  [{ path: "../outside/x", type: "File" }, "lies outside it"],
  [{ path: "x", type: "Link", linkpath: "../bundle" }, "x is a Link"],
  [{ path: "x", type: "CharacterDevice" }, "x is a CharacterDevice"],
])("%j is refused", async (entry, cause) => {
  expect((await unpacked(archiveOf([entry]))).problem).toContain(cause);
});

test("no order of entries and links writes outside the copy", async () => {
  const path = fc
    .array(fc.constantFrom("a", "b", ".", "..", "outside"), { minLength: 1, maxLength: 3 })
    .map((parts) => parts.join("/"));
  const entry = fc.oneof(
    fc.record({ path, type: fc.constantFrom("File", "Directory") }),
    fc.record({
      path,
      type: fc.constant("SymbolicLink"),
      linkpath: fc.constantFrom("..", "../outside", "../../outside", "a"),
    }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(entry, { minLength: 1, maxLength: 4 }), async (entries) => {
      const { box, outside } = await unpacked(archiveOf(entries));
      expect([readdirSync(box), readdirSync(outside)]).toEqual([["bundle", "copy", "outside"], []]);
    }),
    { numRuns: 200 },
  );
});
