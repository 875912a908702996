// What the runtimes' scripts share, and how their refusals are worded.
import { quoted } from "../../../domain/refusal.js";
import { oneLine, shellWord } from "../../support/words.js";
import type { Environment } from "../executor.js";

/** `refuse REASON OUTPUT` passes on the end of what the runtime said. */
export const REFUSE = `refuse() { printf 'refused %s%s\\n' "$1" "\${2:+ }$(printf %s "$2" | tail -c 600 | tr '\\n' ' ')" >&5; exit 126; }`;

export function lineOf(words: readonly string[]): string {
  return words.map(shellWord).join(" ");
}

export function exportsOf(env: Environment): string {
  const pairs = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return pairs.length > 0 ? `export ${lineOf(pairs)}` : ":";
}

export function explainImageRefusal(refusal: string, image: string): string | undefined {
  const [reason, ...words] = refusal.split(" ");
  const said = oneLine(words.join(" ").replace(/^.*\b(Error|FATAL):/, "")).trim();
  if (reason === "not-running") return "its container is not running";
  if (reason === "open-groups")
    return `the image ${quoted(image)} lets a job change /etc/group, so no further process is safe in it`;
  if (reason === "no-image") return `the image ${quoted(image)} could not be pulled: ${said}`;
  if (reason === "no-container") return `no container could be made of the image ${quoted(image)}: ${said}`;
  return reason === "no-start"
    ? `the container of ${quoted(image)} did not start: its output says why`
    : undefined;
}
