import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** Makes the simulator one program. `edit` may change each source file on the way. */
export async function bundleSimulator(outfile, edit = (_path, text) => text) {
  const setup = (builder) => {
    builder.onResolve({ filter: /^[\w@]/ }, ({ path }) => ({
      path: import.meta.resolve(path),
      external: true,
    }));
    builder.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: edit(path, await readFile(path, "utf8")),
      loader: "ts",
    }));
  };
  await build({
    entryPoints: [fileURLToPath(new URL("main.ts", import.meta.url))],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    // Only the module that reads Muster's version asks where it is.
    define: {
      "import.meta.url": JSON.stringify(new URL("../../dist/infra/support/version.js", import.meta.url)),
    },
    plugins: [{ name: "simulator", setup }],
  });
}
