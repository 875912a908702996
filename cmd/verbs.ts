import type { CommandUnknownOpts } from "@commander-js/extra-typings";

type Verb = readonly [name: string, summary: string, load: () => Promise<{ command: CommandUnknownOpts }>];

/** Every verb, under its heading in `muster --help`. A verb's file exports its `command`. */
export const VERBS: Readonly<Record<string, readonly Verb[]>> = {
  "Start Muster": [
    // serve
    // agent
  ],
};
