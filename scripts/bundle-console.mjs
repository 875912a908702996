// Bundles the web console into the gzipped files that infra/console/door.ts serves.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { root } from "./tools.mjs";

const app = join(root, "infra/console/app");
const outdir = join(root, "dist/infra/console/static");
const NOTICE =
  "/* Includes Preact (MIT, Jason Miller), uPlot (MIT, Leon Sorokin), xterm.js (MIT, its authors), " +
  "protobuf-es (Apache-2.0 and BSD-3-Clause) and connect-es (Apache-2.0). */";

/** xterm.js styles itself in two ways that the console's content policy forbids. See terminal/screen.ts. */
const withoutInlineStyles = {
  name: "without-inline-styles",
  setup(build) {
    build.onLoad({ filter: /xterm\.mjs$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8")
        .replaceAll('.createElement("style")', '.createElement("adopted-style")')
        .replaceAll('.setAttribute("style",', ".style.cssText=("),
    }));
  },
};

export async function bundleConsole() {
  const { build } = await import("esbuild");
  const { outputFiles } = await build({
    entryPoints: ["main.tsx", "terminal/screen.ts", "styles/main.css"].map((path) => join(app, path)),
    entryNames: "[name]",
    outdir,
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    banner: { js: NOTICE, css: NOTICE },
    plugins: [withoutInlineStyles],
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
