// The flags about images that `agent` and `dev` share.
import { resolve } from "node:path";
import { Option } from "@commander-js/extra-typings";
import { quoted } from "../../domain/refusal.js";
import { RUNTIMES, type RuntimeChoice } from "../../infra/agent/images/runtime.js";
import { Misuse } from "../support/failure.js";
import { parseName } from "../support/options/parsers.js";

const CHOICES = ["auto", ...RUNTIMES, "none"] as const;

export function runtimeOption() {
  return new Option(
    "--runtime <name>",
    "what runs images (default: MUSTER_RUNTIME, or else auto, the first that works)",
  )
    .choices(CHOICES)
    .conflicts("ignoreImages");
}

export function mountOption() {
  return new Option(
    "--mount <dir>",
    "give every container this directory, such as /home; repeat for more",
  ).argParser((dir, earlier: string[] = []) => [...earlier, resolve(parseName(dir))]);
}

interface ImageFlags {
  readonly runtime?: RuntimeChoice;
  readonly mount?: string[];
  readonly ignoreImages?: boolean;
}

export function imageOptions({ runtime: named, mount: mounts, ignoreImages }: ImageFlags) {
  const wanted = named ?? (process.env.MUSTER_RUNTIME || "auto");
  const runtime = CHOICES.find((choice) => choice === wanted);
  if (!runtime)
    throw new Misuse(`MUSTER_RUNTIME is ${quoted(wanted)}, and must be one of ${CHOICES.join(", ")}`);
  return { runtime, mounts, ignoreImages };
}
