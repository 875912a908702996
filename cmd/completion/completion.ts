import { Command, type CommandUnknownOpts, Option } from "@commander-js/extra-typings";
import { shellWord } from "../../infra/support/words.js";
import { Misuse } from "../support/failure.js";
import { examples } from "../support/options/help.js";
import { print } from "../support/output/print.js";
import { wantedAfter } from "./candidates.js";
import { SCRIPTS } from "./scripts.js";

const SHELLS = Object.keys(SCRIPTS);

async function complete(program: CommandUnknownOpts, words: readonly string[]): Promise<string[]> {
  if (words.length === 2 && words[0] === "completion") return SHELLS;
  const { words: known = [], noun } = wantedAfter(program, words);
  const names = noun ? await (await import("./names.js")).namesOf(noun) : [];
  // A name is someone's text, and goes onto a command line as it is.
  return [...new Set([...known, ...names])].filter((word) => shellWord(word) === word);
}

export const command = new Command("completion")
  .description("Print a script that completes verbs, options, job ids and names.")
  .usage("<shell>")
  .argument("[shell...]", SHELLS.join(", "))
  .addOption(new Option("--words", "complete the last of the arguments").hideHelp())
  .addHelpText(
    "after",
    examples([
      ["source <(muster completion bash)", "in ~/.bashrc"],
      ["source <(muster completion zsh)", "in ~/.zshrc, after compinit"],
      "muster completion fish > ~/.config/fish/completions/muster.fish",
    ]),
  )
  .action(async (words, options, { parent }) => {
    if (options.words && parent) {
      for (const word of await complete(parent, words)) if (word.startsWith(words.at(-1) ?? "")) print(word);
      return;
    }
    const script = words.length === 1 && new Map(Object.entries(SCRIPTS)).get(words[0] ?? "");
    if (!script) throw new Misuse(`name a shell: ${SHELLS.join(", ")}`);
    process.stdout.write(`${script}\n`);
  });
