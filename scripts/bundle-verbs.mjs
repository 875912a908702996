// A short command's time goes to loading code, so each client verb and each of Slurm's commands becomes one CommonJS
// file in dist/cmd/bundles/: that loader is the faster one, and takes only the parts of Node's modules that are used.
// cmd/bundles.ts runs them.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { root } from "./tools.mjs";

const VERBS = {
  jobs: "run submit jobs logs watch wait cancel reprioritize retry requeue explain",
  queues: "queue",
  reservations: "reservation",
  nodes: "node",
  log: "audit usage",
};
const SLURM = "sbatch srun salloc squeue scancel sacct sinfo scontrol clean-up".split(" ");
const INLINED = /^(@bufbuild\/|@connectrpc\/|@commander-js\/|commander$)/;
const NOTICE =
  "// Includes protobuf-es (Apache-2.0 and BSD-3-Clause), connect-es (Apache-2.0) and Commander (MIT).";
const cmd = join(root, "dist/cmd");
const outdir = join(cmd, "bundles");

/** Other packages stay where they are, and so does most of what is loaded on demand, which may look for files beside it. */
const boundaries = (inlined) => ({
  name: "boundaries",
  setup(build) {
    build.onResolve({ filter: /./ }, ({ path, kind, resolveDir }) => {
      if (kind === "entry-point" || INLINED.test(path) || path.startsWith(root)) return undefined;
      if (!path.startsWith(".")) return { path, external: true };
      const file = resolve(resolveDir, path);
      if (kind !== "dynamic-import" || inlined.includes(relative(cmd, file))) return undefined;
      return { path: relative(outdir, file), external: true };
    });
  },
});

/** Generated code decodes its descriptor as it loads, by way of the large descriptor of descriptors. This does it now. */
const decodedDescriptors = {
  name: "decoded descriptors",
  setup(build) {
    build.onLoad({ filter: /codegenv2\/file\.js$/ }, () => ({
      contents: `import { createEmbeddedFileRegistry } from "../registry.js";
        export function fileDesc(json, imports = []) {
          const proto = { $typeName: "google.protobuf.FileDescriptorProto", syntax: "", package: "", ...JSON.parse(json) };
          const find = (name) => imports.find((file) => file.proto.name === name);
          return createEmbeddedFileRegistry(proto, find).getFile(proto.name);
        }`,
    }));
    build.onLoad({ filter: /_pb\.js$/ }, async ({ path }) => {
      const [text, exported] = await Promise.all([readFile(path, "utf8"), import(pathToFileURL(path))]);
      const jsonOf = (name) =>
        JSON.stringify(exported[name].proto, (key, value) => (key === "$typeName" ? undefined : value));
      const decoded = (_, start, name) => start + JSON.stringify(jsonOf(name));
      return { contents: text.replace(/(const (file_\w+) =[^;(]*fileDesc\()"[^"]*"/, decoded) };
    });
  },
};

const OPTIONS = {
  outdir,
  outExtension: { ".js": ".cjs" },
  bundle: true,
  platform: "node",
  format: "cjs",
  define: { "import.meta.url": "bundleUrl" },
  banner: { js: '"use strict";\nconst bundleUrl = require("node:url").pathToFileURL(__filename).href;' },
  logLevel: "warning",
};

export async function bundleVerbs() {
  const { build } = await import("esbuild");
  await mkdir(outdir, { recursive: true });
  async function bundle(entryPoints, ...inlined) {
    const { outputFiles } = await build({
      ...OPTIONS,
      entryPoints,
      minifyWhitespace: true,
      lineLimit: 200,
      inject: [join(root, "scripts/small-headers.mjs")],
      plugins: [
        boundaries([...inlined, "support/clock.js", "jobs/array.js", "jobs/slurm/batch.js"]),
        decodedDescriptors,
      ],
      write: false,
    });
    // Code from V8's cache cannot import by itself.
    for (const { path, text } of outputFiles)
      await writeFile(path, `${NOTICE}\n${text.replace(/\bimport\((?=\s*")/g, "module.import(")}`);
  }
  const commands = SLURM.map((name) => ({ in: join(cmd, `jobs/slurm/${name}.js`), out: `slurm.${name}` }));
  await Promise.all([
    build({ ...OPTIONS, entryPoints: { _run: join(cmd, "bundles.js") } }),
    bundle(commands),
    ...Object.entries(VERBS).flatMap(([noun, verbs]) =>
      verbs.split(" ").map((verb) => bundle({ [verb]: join(cmd, "program.js") }, `${noun}/${verb}.js`)),
    ),
  ]);
}
