// The values of `muster agent --allow`.
import { quoted } from "../../../domain/refusal.js";
import { suggestion } from "../../formats/kubernetes/suggest.js";

const PLAIN = [
  ...["privileged", "hostNetwork", "hostPID", "hostIPC", "procMount"],
  ...["seLinuxOptions", "seccompProfile", "appArmorProfile", "allGpus", "ingressSnippet"],
] as const;
const NAMED = [
  ...["namespace", "serviceAccount", "secret", "claim", "hostPath", "volume"],
  ...["hostPort", "capability", "sysctl", "probeHost", "priorityClass"],
] as const;

/** Something that only an admin's pod may use, unless it is allowed. Allowed with no value, it covers all values. */
export interface Right {
  readonly kind: (typeof PLAIN | typeof NAMED)[number];
  readonly value?: string;
}

export function spelled({ kind, value }: Right): string {
  return value === undefined ? kind : `${kind}=${value}`;
}

export function allows(allowed: readonly Right[], asked: Right): boolean {
  return allowed.some(({ kind, value = asked.value }) => kind === asked.kind && value === asked.value);
}

export function parseRight(text: string): Right {
  const [name = "", value] = text.split(/=(.*)/s);
  const kinds = [...PLAIN, ...NAMED];
  const kind = kinds.find((each) => each.toLowerCase() === name.toLowerCase());
  if (!kind) {
    const hint = suggestion(name, kinds);
    throw new Error(
      `${quoted(name)} is unknown${hint.endsWith("?") ? hint : `; write one of ${kinds.join(", ")}`}`,
    );
  }
  if (value !== undefined && PLAIN.some((each) => each === kind)) throw new Error(`${kind} takes no value`);
  if (value === "") throw new Error(`write ${kind}=NAME, or ${kind} alone to allow them all`);
  return { kind, value };
}
