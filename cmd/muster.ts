#!/usr/bin/env -S node --
import { createProgram } from "./program.js";
// Without the "--", Node takes `run --env-file` for its own option, and reads the file here.
import { reportFailure } from "./support/failure.js";

const args = process.argv.slice(2);
const [verb = ""] = args;

// A new title overwrites the arguments, which every user of the machine can read.
if (args.some((arg) => /^(--token|--rainbow-secret|--env)(=|$)|^-e/.test(arg)))
  process.title = `muster ${verb}`;

// `muster jobs | head` closes the pipe early, which is no mistake. But from some verbs 0 says that jobs succeeded.
const BROKEN_PIPE = ["run", "submit", "wait", "exec"].includes(verb) ? 141 : 0;
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  process.exit(error.code === "EPIPE" ? BROKEN_PIPE : reportFailure(error));
});
process.stderr.on("error", () => {});

try {
  const program = await createProgram(args);
  await program.parseAsync(args, { from: "user" });
} catch (error) {
  process.exitCode = reportFailure(error);
}
