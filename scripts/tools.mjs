import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = dirname(dirname(fileURLToPath(import.meta.url)));

/** Runs a program in the checkout, with its output on standard error. Exits if it fails. */
export function run(program, ...args) {
  const PATH = [join(root, "node_modules", ".bin"), process.env.PATH].join(delimiter);
  const { status, error } = spawnSync(program, args, {
    cwd: root,
    env: { ...process.env, PATH },
    stdio: ["ignore", 2, 2],
  });
  if (status === 0) return;
  console.error(`${program} ${args.join(" ")} failed${error ? `: ${error.message}` : ""}`);
  process.exit(status ?? 1);
}

export function filesUnder(path) {
  if (!existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .sort()
    .flatMap((name) => filesUnder(join(path, name)));
}

/** Does the work unless the inputs are as they were when the stamp file was last written. */
export async function whenChanged(stamp, inputs, work) {
  const hash = createHash("sha256").update(process.versions.modules);
  for (const file of inputs.flatMap((input) => filesUnder(join(root, input)))) {
    if (!file.endsWith(".test.ts")) hash.update(file.slice(root.length)).update(readFileSync(file));
  }
  const digest = hash.digest("hex");
  const path = join(root, stamp);
  if (existsSync(path) && readFileSync(path, "utf8") === digest) return;
  await work();
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, digest);
}
