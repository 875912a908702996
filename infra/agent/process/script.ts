import { shellWord } from "../../support/words.js";
import type { Environment } from "../executor.js";
import { SEGMENT_SUFFIX_LENGTH } from "./segments.js";

/** A container, ready to run. */
export interface Step {
  readonly name: string;
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly dir: string;
}

export interface Launch {
  readonly inits: readonly Step[];
  readonly mains: readonly Step[];
  readonly segmentBytes: number;
  /** Set if the pod runs in another account than the wrapper: its number, and the command that enters it. */
  readonly user?: { readonly uid: number; readonly become: readonly string[] };
  /** A file that gets both streams too. */
  readonly outputFile?: string;
}

/** Signals that the agent or the job may send to the whole group, and that the wrapper must outlive. */
const SIGNALS = "HUP INT QUIT TERM USR1 USR2";
/** Names that some shell keeps for itself, and would refuse or change. */
const SHELL_OWNED = /^(E?UID|PPID|GROUPS|OPTIND|LINENO|RANDOM|SECONDS|SHELLOPTS|BASH.*|_)$/;

function exportable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name) && !SHELL_OWNED.test(name);
}

/** The checks are made here, not in the agent, because an init container may create what they look for. */
function stepScript({ argv, env, dir }: Step, index: number): string {
  const pairs = Object.entries(env).map(([name, value]) => ({ name, text: shellWord(`${name}=${value}`) }));
  const exported = pairs.filter(({ name }) => exportable(name)).map(({ text }) => text);
  const others = pairs.filter(({ name }) => !exportable(name)).map(({ text }) => text);
  const command = [...(others.length > 0 ? ["/usr/bin/env", "--", ...others] : []), ...argv.map(shellWord)];
  const [program = ""] = argv;
  const places = program.includes("/")
    ? [program]
    : (env.PATH ?? "").split(":").map((place) => `${place || "."}/${program}`);
  return `refuse() { echo "refused ${index} $1" >&5; exit 126; }
locate() {
  for muster_place; do [ -f "$muster_place" ] && [ -x "$muster_place" ] && return; done
  for muster_place; do [ -e "$muster_place" ] && refuse not-executable; done
  refuse no-program
}
[ -e ${shellWord(dir)} ] || refuse no-directory
cd ${shellWord(dir)} 2>/dev/null || refuse closed-directory
unset OLDPWD
locate ${places.map(shellWord).join(" ")}
export ${exported.join(" ")}
exec ${command.join(" ")} </dev/null 5>&-`;
}

/**
 * Nothing of the job's is acted on before the change of account: a variable such as LD_PRELOAD would take over
 * the program that makes the change. So a second shell runs the step, and reads it from a pipe too.
 */
function asUser(script: string, user: Launch["user"]): string {
  const streams = ">&3 2>&4 3>&- 4>&-";
  if (!user) return `(\n${script}\n) ${streams}`;
  const shell = [...user.become, "/bin/sh", "-s"].map(shellWord).join(" ");
  return `printf %s ${shellWord(`{\n${script}\n}\n`)} | (exec ${shell} ${streams})`;
}

/**
 * The shell program that runs a pod with no help from the agent, in the pod's directory and its own process
 * group. It pipes the output into numbered segments, and appends what happens to the file `status`.
 * It is one compound command, so none of it runs unless all of it arrived.
 */
export function wrapperScript({ inits, mains, segmentBytes, user, outputFile }: Launch): string {
  const steps = [...inits, ...mains].map(
    (step, index) => `step${index}() {\n${asUser(stepScript(step, index), user)}\n}`,
  );
  // Only a pipe's owner may open it again, as /dev/stderr.
  const handOver = user ? `chown ${user.uid} /dev/fd/3 /dev/fd/4` : "";
  const tee = outputFile && [...(user?.become ?? []), "tee", "-a", outputFile].map(shellWord).join(" ");
  // Unlike `&`, a pipeline runs commands side by side without making them ignore SIGINT.
  const together = mains.map((_, index) => `run ${inits.length + index}`).join(" | ");
  const sequence = [...inits.map((_, index) => `run ${index}`), together].join(" && ");
  return `{
trap '' ${SIGNALS}
${steps.join("\n")}
run() {
  trap : ${SIGNALS}
  [ ! -e stop ] || return
  echo "began $1" >&5
  "step$1"
  set -- "$1" "$?"
  echo "exited $1 $2" >&5
  return "$2"
}
pod() {
  ${handOver}
  ${sequence}
  echo ended >&5
  [ -e stop ] || kill -TERM 0
}
keep() {
  ${tee ? `{ ${tee} 4>&- 5>&- || cat; } |` : ""} { split -b ${segmentBytes} -a ${SEGMENT_SUFFIX_LENGTH} - "$1." || cat >/dev/null; }
}
{ pod 3>&1 >/dev/null | keep out; } 4>&1 | keep err
echo drained >&5
kill -KILL 0
} </dev/null 5>>status
`;
}
