// Podman and Docker. These scripts run in the agent's account, often root's, so all that a job says reaches them
// only as quoted words and as the container's variables.
import { quoted } from "../../../domain/refusal.js";
import { shellWord } from "../../support/words.js";
import { runProgram } from "../process/programs.js";
import type { Step } from "../process/script.js";
import { OUT_OF_MEMORY_REFUSAL } from "../supervisor/protocol.js";
import { type Box, containerName } from "./box.js";
import { deviceCheck, groupCheck, groupFileCheck } from "./checks.js";
import { type Runtime, wordsOf } from "./runtime.js";
import { exportsOf, lineOf, REFUSE } from "./shell.js";

/** Both refuse less. */
const LEAST_MEMORY_BYTES = 6 * 2 ** 20;
const SHARES = { perCpu: 1024, least: 2, most: 262_144 };
/** An env file's line may have 64 KiB. */
const LONGEST_LINE_BYTES = 65_000;

export interface Input {
  readonly stdin: boolean;
  readonly terminal: boolean;
}

/** Calls the engine with the variables in a pipe, since anyone can read a process's arguments. */
function withVariables({ env }: Step, box: Box, verb: string, words: readonly string[]): string {
  const [lines, flags]: [string[], string[]] = [[], []];
  // The functions that --export takes from bash are the host's.
  for (const [name, value] of Object.entries(env).filter(([name]) => !name.startsWith("BASH_FUNC_"))) {
    const pair = `${name}=${value}`;
    if (
      /^[^\s#]\S*=/.test(`${name}=`) &&
      !/[\r\n]/.test(pair) &&
      Buffer.byteLength(pair) < LONGEST_LINE_BYTES
    )
      lines.push(pair);
    else if (!box.hasSecrets) flags.push(`--env=${pair}`);
    else
      throw new Error(
        `the variable ${quoted(name)} has a line break or over 64 KB, and ${box.runtime.name} could not keep it secret: encode it, or use a file`,
      );
  }
  const call = lineOf([verb, "--env-file=/dev/fd/4", ...flags, ...words]);
  return `{ printf '%s\\n' ${lineOf(lines)} | engine ${call} 4<&0 <&6 6<&-; } 6<&0`;
}

function opening({ runtime: { path, env }, podDir }: Box): string {
  return `${REFUSE}\ncd ${shellWord(podDir)} || exit\n${exportsOf(env)}\nengine() { ${shellWord(path)} "$@" 5>&-; }`;
}

function inputFlags({ name }: Runtime, { stdin, terminal }: Input): string[] {
  const detaching = name === "podman" ? ["--detach-keys="] : [];
  return stdin || terminal ? ["--interactive", ...detaching] : [];
}

/** Docker gets none, since it too takes them for names, and has no moment at which `groupCheck` could run. */
function otherGroupsOf({ runtime, account, groups }: Box): string[] {
  return runtime.name === "podman" ? groups.filter((gid) => gid !== `${account.gid}`) : [];
}

/** The image does not choose its user, and no file in it raises one. */
function accountFlags(box: Box): string[] {
  const { runtime, account } = box;
  const isPodman = runtime.name === "podman";
  return [
    `--user=${runtime.isRootless && !isPodman ? "0:0" : `${account.uid}:${account.gid}`}`,
    "--security-opt=no-new-privileges",
    ...(account.uid === 0 ? [] : ["--cap-drop=ALL"]),
    ...(runtime.isRootless && isPodman ? ["--userns=keep-id"] : []),
    ...otherGroupsOf(box).map((gid) => `--group-add=${gid}`),
  ];
}

function resourceFlags({ runtime, gpus, memoryBytes, shmBytes, cpuMillis }: Box): string[] {
  const memory = Math.max(memoryBytes, LEAST_MEMORY_BYTES);
  const shares = Math.min(
    Math.max(Math.round((SHARES.perCpu * cpuMillis) / 1000), SHARES.least),
    SHARES.most,
  );
  const devices =
    runtime.name === "podman"
      ? gpus.map((id) => `--device=nvidia.com/gpu=${id}`)
      : [`--gpus="device=${gpus}"`];
  return [
    `--shm-size=${shmBytes}`,
    ...(memoryBytes > 0 && runtime.controllers.includes("memory")
      ? [`--memory=${memory}`, `--memory-swap=${memory}`]
      : []),
    ...(runtime.controllers.includes("cpu") ? [`--cpu-shares=${shares}`] : []),
    ...(gpus.length > 0 ? devices : []),
  ];
}

/** NVIDIA's images ask for every GPU with this variable. */
function withOwnGpus(step: Step, { runtime, gpus }: Box): Step {
  const visible = runtime.name === "docker" && gpus.length > 0 ? gpus.join() : "void";
  return { ...step, env: { ...step.env, NVIDIA_VISIBLE_DEVICES: visible } };
}

/** The script that pulls the image if need be, and runs the container. Its supervisor removes that. */
export function engineScript(step: Step, box: Box, umask: string, input: Input): string {
  const { runtime, name, image, hasCommand } = box;
  const isPodman = runtime.name === "podman";
  const [program = "", ...args] = step.argv;
  const words = [
    ...[
      `--name=${name}`,
      "--pull=never",
      "--init",
      "--network=host",
      "--log-driver=none",
      "--no-healthcheck",
    ],
    // SELinux would close the mounts to it.
    "--security-opt=label=disable",
    ...(isPodman ? [`--umask=${umask}`, "--systemd=false", "--http-proxy=false", "--pids-limit=-1"] : []),
    ...accountFlags(box),
    ...resourceFlags(box),
    ...box.mounts.map((path) => `--volume=${path}:${path}`),
    ...(step.dir ? [`--workdir=${step.dir}`] : []),
    ...(input.stdin || input.terminal ? ["--interactive"] : []),
    ...(input.terminal ? ["--tty"] : []),
    ...(hasCommand ? [`--entrypoint=${isPodman ? JSON.stringify([program]) : program}`] : []),
    image,
    ...(hasCommand ? args : step.argv),
  ];
  return `${opening(box)}
engine image inspect ${shellWord(image)} >/dev/null 2>&1 || {
  echo ${shellWord(`muster: pulling ${image}`)} >&2
  why=$(${exportsOf(runtime.proxies)}; engine pull --quiet ${shellWord(image)} 2>&1 </dev/null) || refuse no-image "$why"
}
why=$(${withVariables(withOwnGpus(step, box), box, "create", words)} 2>&1) || refuse no-container "$why"
${deviceCheck(box)}
${groupCheck(box)}
engine ${lineOf(["start", "--attach", ...inputFlags(runtime, input), name])} && exit
code=$?
state=$(engine container inspect --format '{{.State.Status}} {{.State.OOMKilled}}' ${name} 2>/dev/null)
# Some versions of Podman tell of a memory kill only by this file.
[ -e oom ] && state=true
case $state in
  *true) echo "refused ${OUT_OF_MEMORY_REFUSAL}" >&5 ;;
  created* | configured* | initialized*) refuse no-start ;;
esac
exit $code`;
}

/** The script that runs a further process in the container. */
export function engineExecScript(step: Step, box: Box, input: Input): string {
  const flags = [...inputFlags(box.runtime, input), ...(input.terminal ? ["--tty"] : [])];
  const words = [...flags, ...(step.dir ? [`--workdir=${step.dir}`] : []), box.name, ...step.argv];
  return `${opening(box)}\n${groupFileCheck(box)}\n${withVariables(step, box, "exec", words)}`;
}

export function removalOf(runtime: Runtime, name: string): string[] {
  return [...wordsOf(runtime), "rm", "--force", "--volumes", name];
}

/** Removes what is left of an agent's pods whose records are gone. */
export async function removeStrays(
  runtime: Runtime,
  tagPrefix: string,
  liveTags: () => string[],
): Promise<void> {
  const prefix = containerName(tagPrefix, "");
  const list = ["ps", "--all", `--filter=name=${prefix}`, "--format={{.Names}}"];
  const names = (await runProgram([...wordsOf(runtime), ...list])).toString().split("\n");
  for (const name of names.filter((each) => each.startsWith(prefix))) {
    if (!liveTags().some((tag) => name.startsWith(containerName(tag, ""))))
      await runProgram(removalOf(runtime, name));
  }
}
