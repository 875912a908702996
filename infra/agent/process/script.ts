import { shellWord } from "../../support/words.js";
import type { Environment } from "../executor.js";

/** A container, ready to run. */
export interface Step {
  readonly name: string;
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly dir: string;
}

/** Names that some shell keeps for itself, and would refuse or change. */
const SHELL_OWNED = /^(E?UID|PPID|GROUPS|OPTIND|LINENO|RANDOM|SECONDS|SHELLOPTS|BASH.*|_)$/;

/** The kernel reports a missing interpreter as a missing program. The system's own programs are spared the read. */
const CHECK_INTERPRETER = `case $muster_place in /bin/* | /usr/bin/*) ;; *)
  read -r muster_first muster_second muster_rest 2>/dev/null <"$muster_place"
  case $muster_first in '#!') ;; '#!'*) muster_second=\${muster_first#??} ;; *) muster_second= ;; esac
  [ -e "\${muster_second:-/}" ] || refuse "no-interpreter $muster_second"
esac`;

function exportable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name) && !SHELL_OWNED.test(name);
}

/**
 * The shell script that becomes the step's program. The checks are made here, not in the agent, because they
 * need the job's account and because an init container may create what they look for.
 */
export function stepScript({ argv, env, dir }: Step, umask: string): string {
  const [exported, others]: [string[], string[]] = [[], []];
  for (const [name, value] of Object.entries(env))
    (exportable(name) ? exported : others).push(shellWord(`${name}=${value}`));
  const command = [...(others.length > 0 ? ["/usr/bin/env", "--", ...others] : []), ...argv.map(shellWord)];
  const [program = ""] = argv;
  const places = program.includes("/")
    ? [program]
    : (env.PATH ?? "").split(":").map((place) => `${place || "."}/${program}`);
  return `refuse() { echo "refused $1" >&5; exit 126; }
locate() {
  for muster_place; do [ -f "$muster_place" ] && [ -x "$muster_place" ] && return; done
  for muster_place; do [ -e "$muster_place" ] && refuse not-executable; done
  refuse no-program
}
[ -e ${shellWord(dir)} ] || refuse no-directory
cd ${shellWord(dir)} 2>/dev/null || refuse closed-directory
unset OLDPWD
umask ${umask}
locate ${places.map(shellWord).join(" ")}
${CHECK_INTERPRETER}
export ${exported.join(" ")}
exec ${command.join(" ")} 5>&-`;
}
