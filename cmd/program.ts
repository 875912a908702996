import { Command, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { VERSION } from "../infra/version.js";
import { examples } from "./options/help.js";
import { oneLine } from "./output/text.js";
import { VERBS } from "./verbs.js";

function reportMistakesAlike(command: CommandUnknownOpts): void {
  command.exitOverride().configureOutput({
    outputError: (text, write) => write(`muster: ${oneLine(text.replace(/^error: /, "").trim())}\n`),
  });
  command.commands.forEach(reportMistakesAlike);
}

/** Loads only the verb that the arguments name, so that each starts quickly; or every verb, given "all". */
export async function createProgram(args: readonly string[] | "all"): Promise<CommandUnknownOpts> {
  const program = new Command("muster")
    .description("A control plane for batch and ML training jobs.")
    .version(VERSION)
    .enablePositionalOptions()
    .addHelpText(
      "after",
      examples([
        ["muster dev", "start a server and an agent on this machine"],
        ["muster run -- python train.py", "run a command as a job, from another terminal"],
        ["muster run --help", "see a command's options"],
      ]),
    );
  const wanted = args[0] === "help" ? args[1] : args[0];
  for (const [group, verbs] of Object.entries(VERBS)) {
    for (const [name, summary, load] of verbs) {
      const command: CommandUnknownOpts =
        args === "all" || name === wanted ? (await load()).command : new Command(name);
      program.addCommand(command.summary(summary).helpGroup(`${group}:`));
    }
  }
  reportMistakesAlike(program);
  return program;
}
