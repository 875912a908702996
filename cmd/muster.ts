#!/usr/bin/env -S node --
import { createProgram } from "./program.js";
// Without the "--", Node takes `run --env-file` for its own option, and reads the file here.
import { reportFailure } from "./support/failure.js";

// `muster jobs | head` closes the pipe early, which is no mistake.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  process.exit(error.code === "EPIPE" ? 0 : reportFailure(error));
});
process.stderr.on("error", () => {});

try {
  const args = process.argv.slice(2);
  const program = await createProgram(args);
  await program.parseAsync(args, { from: "user" });
} catch (error) {
  process.exitCode = reportFailure(error);
}
