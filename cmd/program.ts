import { Command, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { VERSION } from "../infra/support/version.js";
import { oneLine } from "../infra/support/words.js";
import { reportFailure } from "./support/failure.js";
import { examples } from "./support/options/help.js";
import { VERBS } from "./verbs.js";

function reportMistakesAlike(command: CommandUnknownOpts): void {
  command.exitOverride().configureOutput({
    outputError: (text, write) => write(`muster: ${oneLine(text.replace(/^error: /, "").trim())}\n`),
  });
  command.commands.forEach(reportMistakesAlike);
}

/** `completion --words -- VERB …` reads the options of the verb that is being typed. */
function verbsNamedBy([first = "", ...rest]: readonly string[]): string[] {
  if (first === "help") return rest.slice(0, 1);
  return first === "completion"
    ? [first, ...rest.filter((word) => !word.startsWith("-")).slice(0, 2)]
    : [first];
}

/** Loads only the verb that the arguments name, so that each starts quickly. */
async function createProgram(args: readonly string[]): Promise<CommandUnknownOpts> {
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
  const wanted = verbsNamedBy(args);
  for (const [group, verbs] of Object.entries(VERBS)) {
    for (const [name, summary, load] of verbs) {
      const command: CommandUnknownOpts = wanted.includes(name) ? (await load()).command : new Command(name);
      program.addCommand(command.summary(summary).helpGroup(`${group}:`));
    }
  }
  reportMistakesAlike(program);
  return program;
}

export async function main(args: readonly string[]): Promise<void> {
  const [verb = ""] = args;
  // A new title overwrites the arguments, which every user of the machine can read.
  if (args.some((arg) => /^(--token|--rainbow-secret|--env)(=|$)|^-e/.test(arg)))
    process.title = `muster ${verb}`;

  // `muster jobs | head` closes the pipe early, which is no mistake. But from some verbs 0 says that jobs succeeded.
  const brokenPipe = ["run", "submit", "wait", "exec"].includes(verb) ? 141 : 0;
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    process.exit(error.code === "EPIPE" ? brokenPipe : reportFailure(error));
  });
  process.stderr.on("error", () => {});

  try {
    await (await createProgram(args)).parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = reportFailure(error);
  }
}
