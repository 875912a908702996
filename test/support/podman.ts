// A Podman of a test's own, with images made from this machine's programs, so that no registry is needed.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";

export const podmanAvailable = process.getuid?.() === 0 && spawnSync("podman", ["--version"]).status === 0;

// crun refuses hybrid cgroups, and the default limits may be above what a sandbox allows.
const ENGINE = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
`;

/** The environment in which `podman` keeps all that it has in the sandbox. */
export function podmanIn(box) {
  const storage = `[storage]\ndriver = "vfs"\ngraphroot = "${box.path("podman/root")}"\nrunroot = "${box.path("podman/run")}"\n`;
  box.write("podman/containers.conf", `${ENGINE}tmp_dir = "${box.path("podman/tmp")}"\n`);
  box.write("podman/storage.conf", storage);
  return {
    // A name with no host is looked for nowhere.
    CONTAINERS_REGISTRIES_CONF: box.write("podman/registries.conf", ""),
    CONTAINERS_CONF: box.path("podman/containers.conf"),
    CONTAINERS_STORAGE_CONF: box.path("podman/storage.conf"),
  };
}

const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" });

/** Copies each file to the same path under `root`, with the shared libraries that it needs. */
export function copyPrograms(root, ...programs) {
  const libraries = spawnSync("ldd", programs, { encoding: "utf8" }).stdout.match(/\/\S+(?= \(0x)/g) ?? [];
  for (const path of new Set([...programs, ...libraries]))
    cpSync(path, join(root, path), { dereference: true });
}

/** A root file system with BusyBox's commands. */
export function busyboxRoot(root) {
  copyPrograms(root, "/bin/busybox");
  mkdirSync(join(root, "tmp"), { mode: 0o1777 });
  for (const name of output("/bin/busybox", "--list").trim().split("\n"))
    if (name !== "busybox") symlinkSync("busybox", join(root, "bin", name));
}

export function importImage(env, root, name, ...changes) {
  const script = 'tar -C "$0" -c . | podman import --quiet --change "ENV PATH=/bin" "$@"';
  const args = [...changes.map((change) => `--change=${change}`), "-", name];
  execFileSync("sh", ["-c", script, root, ...args], { env: { ...process.env, ...env }, stdio: "pipe" });
}
