import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** Makes the simulator one program, and returns its path. `edit` may change each source file on the way. */
export async function bundleSimulator(name, edit = (_path, text) => text) {
  const outfile = join(root, ".cache/simulator", `${name}.mjs`);
  const load = async ({ path }) => ({ contents: edit(path, await readFile(path, "utf8")), loader: "ts" });
  await build({
    entryPoints: [join(root, "test/simulator/main.ts")],
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    plugins: [{ name: "edit", setup: (builder) => builder.onLoad({ filter: /\.ts$/ }, load) }],
  });
  return outfile;
}
