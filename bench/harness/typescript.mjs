// Module hooks that let Node run the benchmarks, and the source and test helpers that they import, from TypeScript.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { transform } from "esbuild";

export function resolve(specifier, context, next) {
  const source = /^\..*\.js$/.test(specifier) && new URL(specifier.replace(/js$/, "ts"), context.parentURL);
  const isOurs = source && context.parentURL.endsWith(".ts") && existsSync(source);
  return isOurs ? { url: source.href, shortCircuit: true } : next(specifier, context);
}

export async function load(url, context, next) {
  if (!url.endsWith(".ts")) return next(url, context);
  const options = { loader: "ts", target: "node20", sourcefile: url, sourcemap: "inline" };
  const { code } = await transform(await readFile(new URL(url), "utf8"), options);
  return { format: "module", source: code, shortCircuit: true };
}
