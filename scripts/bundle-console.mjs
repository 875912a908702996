// Bundles the web console into the gzipped files that infra/console/door.ts serves.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { root } from "./tools.mjs";

const app = join(root, "infra/console/app");
const outdir = join(root, "dist/infra/console/static");
const NOTICE =
  "/* Includes Preact (MIT, Jason Miller), uPlot (MIT, Leon Sorokin), " +
  "protobuf-es (Apache-2.0 and BSD-3-Clause) and connect-es (Apache-2.0). */";

export async function bundleConsole() {
  const { build } = await import("esbuild");
  const { outputFiles } = await build({
    entryPoints: [join(app, "main.tsx"), join(app, "styles/main.css")],
    entryNames: "[name]",
    outdir,
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    banner: { js: NOTICE, css: NOTICE },
    logLevel: "warning",
  });
  const copied = ["index.html", "icon.svg"].map((path) => ({
    path,
    contents: readFileSync(join(app, path)),
  }));
  mkdirSync(outdir, { recursive: true });
  for (const { path, contents } of [...outputFiles, ...copied]) {
    writeFileSync(join(outdir, `${basename(path)}.gz`), gzipSync(contents));
  }
}
