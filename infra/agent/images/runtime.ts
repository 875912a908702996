// Finds the program with which a node runs images.
import { existsSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { type Environment, messageOf } from "../executor.js";
import { ownAccount } from "../process/accounts.js";
import { runProgram, toolPath } from "../process/programs.js";

export const RUNTIMES = ["podman", "docker", "apptainer"] as const;
export type RuntimeChoice = (typeof RUNTIMES)[number] | "auto" | "none";

/** What the runtime gets of the agent's environment. No job has a say in it. */
const SETTINGS =
  /^(PATH|HOME|TMPDIR|XDG_\w+|DBUS_SESSION_BUS_ADDRESS|CONTAINERS_\w+|REGISTRY_AUTH_FILE|DOCKER_\w+|SSL_CERT_\w+)$/;
const PROXIES = /^(https?|no)_proxy$/i;

export interface Runtime {
  readonly name: (typeof RUNTIMES)[number];
  readonly path: string;
  readonly env: Environment;
  /** They may hold passwords, so only a pull gets them. */
  readonly proxies: Environment;
  /** It maps the agent's account to root in a user namespace. */
  readonly isRootless: boolean;
  /** An image's /etc/group may give a job any group, and this cannot be checked in time. */
  readonly obeysGroupFile?: boolean;
  /** The controllers of cgroups that it can use. */
  readonly controllers: readonly string[];
}

function inherited(names: RegExp): Environment {
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value]) =>
      names.test(name) && value ? [[name, value]] : [],
    ),
  );
}

/** The words that call it in the agent's account. */
export function wordsOf({ path, env }: Pick<Runtime, "path" | "env">): string[] {
  return ["env", ...Object.entries(env).map(([name, value]) => `${name}=${value}`), path];
}

/** Throws the reason if it is not there, or does not work. */
async function probe(name: Runtime["name"]): Promise<Runtime> {
  const folders = `${process.env.PATH}:${toolPath()}`.split(":").filter(isAbsolute);
  const path = folders.map((folder) => join(folder, name)).find((each) => existsSync(each));
  if (!path || process.platform !== "linux") throw new Error("it is not installed, or this is not Linux");
  const env = { HOME: ownAccount().home, ...inherited(SETTINGS) };
  const found = { name, path, env, proxies: inherited(PROXIES), isRootless: false, controllers: [] };
  const ask = async (...args: string[]): Promise<string> =>
    (await runProgram([...wordsOf(found), ...args])).toString();
  if (name === "apptainer") return ask("--version").then(() => found);
  const info = JSON.parse(await ask("info", "--format", "{{json .}}"));
  if (name === "podman")
    return {
      ...found,
      isRootless: info.host.security.rootless,
      controllers: info.host.cgroupControllers ?? [],
    };
  // An older client exits 0 with no engine.
  if (!info.ServerVersion) throw new Error("its engine does not answer");
  const runc = await ask("version", "--format", "{{range .Server.Components}}{{.Name}} {{.Version}};{{end}}");
  return {
    ...found,
    obeysGroupFile: !/\brunc v?(1\.([3-9]|\d\d)|[2-9])\./.test(runc),
    isRootless: (info.SecurityOptions ?? []).includes("name=rootless"),
    controllers: [...(info.MemoryLimit ? ["memory"] : []), ...(info.CPUShares ? ["cpu"] : [])],
  };
}

/** "auto" gives the first that works, if any does. One that is named must work. */
export async function findRuntime(choice: RuntimeChoice): Promise<Runtime | undefined> {
  if (choice === "none") return undefined;
  if (choice !== "auto") {
    return probe(choice).catch((error: unknown) => {
      throw new Error(`the runtime ${choice} cannot be used: ${messageOf(error)}`);
    });
  }
  for (const name of RUNTIMES) {
    const runtime = await probe(name).catch(() => undefined);
    if (runtime) return runtime;
  }
  return undefined;
}
