import { Command, Option } from "@commander-js/extra-typings";
import { wantedAfter } from "./completion/candidates.js";
import { SCRIPTS } from "./completion/scripts.js";
import { Misuse } from "./failure.js";
import { examples } from "./options/help.js";
import { print } from "./output/print.js";
import { shellWord } from "./output/text.js";
import { createProgram } from "./program.js";

const SHELLS = Object.keys(SCRIPTS);

async function complete(words: readonly string[]): Promise<string[]> {
  if (words.length === 2 && words[0] === "completion") return SHELLS;
  const { words: known = [], noun } = wantedAfter(await createProgram(words.slice(0, -1)), words);
  const names = noun ? await (await import("./completion/names.js")).namesOf(noun) : [];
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
  .action(async (words, options) => {
    if (options.words) {
      for (const word of await complete(words)) if (word.startsWith(words.at(-1) ?? "")) print(word);
      return;
    }
    const script = words.length === 1 && new Map(Object.entries(SCRIPTS)).get(words[0] ?? "");
    if (!script) throw new Misuse(`name a shell: ${SHELLS.join(", ")}`);
    process.stdout.write(`${script}\n`);
  });
