// A build of release 0.1.0, made from the repository's history on first use and kept in .cache.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./sandbox.js";

const COMMIT = "863fce4";
const SOURCES = ["cmd", "domain", "projections", "infra", "gen"];

/** The path of its `muster.js`. It runs on today's packages. */
export async function muster010(): Promise<string> {
  const home = join(ROOT, ".cache", `release-${COMMIT}`);
  if (!existsSync(home)) {
    mkdirSync(dirname(home), { recursive: true });
    const dir = mkdtempSync(`${home}.`);
    execFileSync("tar", ["-x", "-C", dir], {
      input: execFileSync("git", ["archive", COMMIT], { cwd: ROOT, maxBuffer: 2 ** 28 }),
    });
    symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
    const bin = join(ROOT, "node_modules", ".bin");
    execFileSync(join(bin, "buf"), ["generate"], {
      cwd: dir,
      env: { ...process.env, PATH: `${bin}:${process.env.PATH}` },
    });
    const entryPoints = SOURCES.map((folder) => `${folder}/**/*.ts`);
    await build({
      absWorkingDir: dir,
      entryPoints,
      outdir: "dist",
      outbase: ".",
      format: "esm",
      target: "es2023",
    });
    renameSync(dir, home);
  }
  return join(home, "dist/cmd/muster.js");
}
