import { appendFileSync, cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT, type Sandbox } from "./sandbox.js";

/** Installs a release with another number and other source, but the same meaning. Gives its `muster`. */
export function installNextVersion(sandbox: Sandbox): string {
  const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  sandbox.write("next/package.json", JSON.stringify({ ...manifest, version: "99.0.0" }));
  cpSync(join(ROOT, "dist"), sandbox.path("next/dist"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), sandbox.path("next/node_modules"));
  for (const file of ["domain/workflows/state.js", "projections/database.js"])
    appendFileSync(sandbox.path("next/dist", file), "\n// Changed.\n");
  return sandbox.path("next/dist/cmd/muster.js");
}
