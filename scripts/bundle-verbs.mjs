// Node spends half of a short command's time finding and linking modules, so each client verb becomes one file.
import { join, relative, resolve } from "node:path";
import { root } from "./tools.mjs";

const VERBS = {
  jobs: "run submit jobs logs watch wait cancel reprioritize retry explain",
  "jobs/slurm": "sbatch srun salloc squeue scancel sacct sinfo scontrol",
  queues: "queue",
  reservations: "reservation",
  nodes: "node",
  log: "audit usage",
};
const INLINED = /^@(bufbuild|connectrpc)\//;
const NOTICE = "// Includes protobuf-es (Apache-2.0 and BSD-3-Clause) and connect-es (Apache-2.0).";
const outdir = join(root, "dist/cmd");

/** Other packages stay where they are, and so does what a verb loads on demand, which may look for files beside it. */
const boundaries = (folder) => ({
  name: "boundaries",
  setup(build) {
    build.onResolve({ filter: /./ }, ({ path, kind, resolveDir }) => {
      if (kind === "entry-point" || INLINED.test(path)) return undefined;
      if (!path.startsWith(".")) return { path, external: true };
      if (kind !== "dynamic-import") return undefined;
      return { path: `./${relative(folder, resolve(resolveDir, path))}`, external: true };
    });
  },
});

export async function bundleVerbs() {
  const { build } = await import("esbuild");
  const bundle = ([noun, verbs]) =>
    build({
      entryPoints: verbs.split(" ").map((verb) => join(outdir, noun, `${verb}.js`)),
      outbase: outdir,
      outdir,
      allowOverwrite: true,
      bundle: true,
      platform: "node",
      format: "esm",
      banner: { js: NOTICE },
      plugins: [boundaries(join(outdir, noun))],
      logLevel: "warning",
    });
  await Promise.all(Object.entries(VERBS).map(bundle));
}
