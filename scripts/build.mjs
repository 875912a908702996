// Generates the protobuf code and compiles everything into dist/, skipping what is up to date.

import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bundleConsole } from "./bundle-console.mjs";
import { bundleVerbs } from "./bundle-verbs.mjs";
import { root, run, whenChanged } from "./tools.mjs";

await whenChanged("gen/.stamp", ["proto", "buf.gen.yaml", "package.json"], () => {
  run("buf", "generate");
});

const sources = ["cmd", "domain", "projections", "infra", "gen", "tsconfig.json"];
await whenChanged("dist/.stamp", sources, async () => {
  rmSync(join(root, "dist"), { recursive: true, force: true });
  run("tsc");
  await Promise.all([bundleVerbs(), bundleConsole()]);
  chmodSync(join(root, "dist/cmd/muster.js"), 0o755);
});
