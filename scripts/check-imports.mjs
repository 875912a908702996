// Holds the source under a directory, by default this checkout, to import-rules.mjs. Type imports count too.
import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { FLOORS, OUTSIDE } from "./import-rules.mjs";
import { filesUnder, root } from "./tools.mjs";

const IMPORT = /(?:^import |^(?:import|export|\}) [^"\n]*from |\bimport\()"([^"]+)"/gm;
const base = process.argv[2] ?? root;
const withoutExtension = (path) => path.replace(/\.(tsx?|js)$/, "");
const floorOf = (folder) => FLOORS.findIndex((floor) => floor.includes(folder));

function folderOf(path, folders = FLOORS.flat()) {
  return folders.filter((folder) => path.startsWith(`${folder}/`)).sort((a, b) => b.length - a.length)[0];
}

function importsOf(file) {
  return [...readFileSync(join(base, file), "utf8").matchAll(IMPORT)].map(([, name]) =>
    name.startsWith(".") ? withoutExtension(join(dirname(file), name)) : name,
  );
}

function* breaches(file, imports) {
  const from = folderOf(file);
  if (!from) return yield `${file} is in no folder of scripts/import-rules.mjs`;
  const outside = OUTSIDE[folderOf(file, Object.keys(OUTSIDE))];
  for (const name of imports) {
    const to = folderOf(name);
    if (to && to !== from && floorOf(to) <= floorOf(from))
      yield `${file} imports ${name}, but ${to} is not below ${from}`;
    if (!to && outside && !outside.some((allowed) => name.startsWith(allowed)))
      yield `${file} imports ${name}, which ${from} may not use`;
  }
}

function* cycles(graph, name, path, done) {
  if (path.includes(name)) return yield `a cycle: ${[...path.slice(path.indexOf(name)), name].join(" -> ")}`;
  if (done.has(name)) return;
  for (const next of new Set(graph.get(name))) yield* cycles(graph, next, [...path, name], done);
  done.add(name);
}

const graph = new Map(
  ["cmd", "domain", "infra", "projections"]
    .flatMap((top) => filesUnder(join(base, top)))
    .map((path) => relative(base, path))
    .filter((file) => /(?<!\.test)\.tsx?$/.test(file) && !file.includes("/testing/"))
    .map((file) => [withoutExtension(file), importsOf(file)]),
);
const done = new Set();
const problems = [...graph].flatMap(([file, imports]) => [
  ...breaches(file, imports),
  ...cycles(graph, file, [], done),
]);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
