// Python environments for the real clients, made on first use and kept in .cache.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "./sandbox.js";

const HOME = join(ROOT, ".cache", "python");

/** Keeps every client on loopback. Pass it as the `env` of a Python process. */
export const PYTHON_ENV = {
  NO_GCE_CHECK: "true",
  METADATA_SERVER_DETECTION: "none",
  TPU_SKIP_MDS_QUERY: "1",
  JAX_PLATFORMS: "cpu",
  no_grpc_proxy: "127.0.0.1,localhost",
  PYTHONUNBUFFERED: "1",
  // Packages are installed without bytecode. If none may be written, each import compiles them all again.
  PYTHONDONTWRITEBYTECODE: "",
};

export interface PythonOptions {
  /** As pip takes them. One with no `==` is the newest, looked for again each day. */
  packages: string[];
  /** Such as "3.12". Unless the PATH has it, it comes from conda-forge. By default, `python3`. */
  version?: string;
}

async function run(program: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)("nice", [program, ...args], { maxBuffer: 2 ** 26 });
  return stdout;
}

/** Environments cannot be moved, so each is made under a name of its own and published by a link. */
async function cached(name: string, make: (dir: string) => Promise<unknown>): Promise<string> {
  const link = join(HOME, name);
  if (!existsSync(link)) {
    mkdirSync(HOME, { recursive: true });
    const scratch = mkdtempSync(`${link}.`);
    try {
      await make(join(scratch, "env"));
      symlinkSync(join(basename(scratch), "env"), link);
    } catch (error) {
      rmSync(scratch, { recursive: true, force: true });
      // Another test file may have got there first.
      if (!existsSync(link)) throw error;
    }
  }
  return join(link, "bin");
}

/** The `bin` folder of an environment with these packages from conda-forge, such as "etcd=3.4.16". */
export function condaWith(...packages: string[]): Promise<string> {
  return cached(`conda-${packages.join("-").replace(/[^\w.]+/g, "-")}`, (dir) =>
    run("micromamba", "create", "-qy", "-p", dir, "--override-channels", "-c", "conda-forge", ...packages),
  );
}

async function interpreter(version?: string): Promise<string> {
  if (!version) return "python3";
  const installed = await run(`python${version}`, "-c", "import ensurepip").then(Boolean, () => undefined);
  if (installed !== undefined) return `python${version}`;
  return join(await condaWith(`python=${version}`), "python");
}

/** The path of a `python` that has the packages. Call it in `beforeAll`: the first time takes a while. */
export async function pythonWith({ packages, version }: PythonOptions): Promise<string> {
  const pinned = packages.every((name) => name.includes("=="));
  const day = pinned ? "" : new Date().toISOString().slice(0, 10);
  const key = createHash("sha256")
    .update(JSON.stringify([packages, version, day]))
    .digest("hex");
  const label = packages[0]?.replace(/[^\w.]+/g, "-");
  const bin = await cached(`${label}-${key.slice(0, 8)}`, async (dir) => {
    await run(await interpreter(version), "-m", "venv", dir);
    await run(join(dir, "bin", "python"), "-m", "pip", "install", "--quiet", "--no-compile", ...packages);
  });
  return join(bin, "python");
}
