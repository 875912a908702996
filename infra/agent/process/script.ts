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
}

/** Signals that the agent or the job may send to the whole group, and that the wrapper must outlive. */
const SIGNALS = "HUP INT QUIT TERM USR1 USR2";
/** Names that some shell keeps for itself, and would refuse or change. */
const SHELL_OWNED = /^(E?UID|PPID|GROUPS|OPTIND|LINENO|RANDOM|SECONDS|SHELLOPTS|BASH.*|_)$/;

export function quote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

function exportable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name) && !SHELL_OWNED.test(name);
}

/** The checks are made here, not in the agent, because an init container may create what they look for. */
function stepScript({ argv, env, dir }: Step, index: number): string {
  const pairs = Object.entries(env).map(([name, value]) => ({ name, text: quote(`${name}=${value}`) }));
  const exported = pairs.filter(({ name }) => exportable(name)).map(({ text }) => text);
  const others = pairs.filter(({ name }) => !exportable(name)).map(({ text }) => text);
  const command = [...(others.length > 0 ? ["/usr/bin/env", "--", ...others] : []), ...argv.map(quote)];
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
[ -e ${quote(dir)} ] || refuse no-directory
cd ${quote(dir)} 2>/dev/null || refuse closed-directory
unset OLDPWD
locate ${places.map(quote).join(" ")}
export ${exported.join(" ")}
exec ${command.join(" ")} </dev/null 5>&-`;
}

/**
 * The shell program that runs a pod with no help from the agent, in the pod's directory and its own process
 * group. It pipes the output into numbered segments, and appends what happens to the file `status`.
 * It is one compound command, so none of it runs unless all of it arrived.
 */
export function wrapperScript({ inits, mains, segmentBytes }: Launch): string {
  const steps = [...inits, ...mains].map((step, index) => `step${index}() {\n${stepScript(step, index)}\n}`);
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
  ("step$1") >&3 2>&4 3>&- 4>&-
  set -- "$1" "$?"
  echo "exited $1 $2" >&5
  return "$2"
}
pod() {
  ${sequence}
  echo ended >&5
  [ -e stop ] || kill -TERM 0
}
keep() {
  split -b ${segmentBytes} -a ${SEGMENT_SUFFIX_LENGTH} - "$1." || cat >/dev/null
}
{ pod 3>&1 >/dev/null | keep out; } 4>&1 | keep err
echo drained >&5
kill -KILL 0
} </dev/null 5>>status
`;
}
