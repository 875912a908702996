import type { CommandUnknownOpts, Option } from "@commander-js/extra-typings";

/** What is listed only when it is wanted, mostly by a server. */
export type Noun = "job" | "job-set" | "queue" | "node" | "priority-class" | "kind";

export interface Wanted {
  readonly words?: readonly string[];
  readonly noun?: Noun | undefined;
}

const NOUNS: readonly Noun[] = ["job", "job-set", "queue", "node", "priority-class", "kind"];

/** An argument that takes several things is named as `coordinator|job`. */
const nounCalled = (name = ""): Noun | undefined => NOUNS.find((noun) => name.split("|").includes(noun));

function optionNamed(command: CommandUnknownOpts, word: string): Option | undefined {
  return command.options.find(({ long, short }) => word === long || word === short);
}

function positional(command: CommandUnknownOpts, index: number): Wanted {
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[index] ?? (last?.variadic ? last : undefined);
  const verbs = index === 0 ? command.commands.map((each) => each.name()) : [];
  const isExisting = argument?.name() === "name" && command.name() !== "create";
  return {
    words: [...verbs, ...(argument?.argChoices ?? [])],
    noun: nounCalled(isExisting ? command.parent?.name() : argument?.name()),
  };
}

/** What may stand in place of the last of the words that follow `muster`. */
export function wantedAfter(program: CommandUnknownOpts, words: readonly string[]): Wanted {
  let command = program;
  let [pending, positionals]: [Option | undefined, number] = [undefined, 0];
  for (const word of words.slice(0, -1)) {
    const verb = positionals === 0 ? command.commands.find((each) => each.name() === word) : undefined;
    // Bash makes three words of `--queue=ml`.
    if (pending) pending = word === "=" ? pending : undefined;
    else if (word === "--") return {};
    else if (word.startsWith("-")) pending = [optionNamed(command, word)].find((option) => option?.required);
    else if (verb) command = verb;
    else if (command.registeredArguments[0]?.name() === "command") return {};
    else if (word !== "help" || command !== program) positionals++;
  }
  if (pending) return { words: pending.argChoices ?? [], noun: nounCalled(pending.name()) };
  if (!words.at(-1)?.startsWith("-")) return positional(command, positionals);
  return {
    words: [...command.options.flatMap(({ long, hidden }) => (long && !hidden ? long : [])), "--help"],
  };
}
