import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { slurmVariables } from "../../../domain/jobs/slurm.js";
import type { SlurmJob } from "../../../gen/muster/v1/spec_pb.js";
import { Options } from "../../../infra/formats/slurm/options.js";
import { note } from "../../support/output/print.js";
import { withAllocation } from "./allocation.js";
import { runCommand } from "./command.js";
import { asVariables, withoutOwnJob } from "./environment.js";
import { nodesOf } from "./job-fields.js";
import { givenByVariables, SALLOC_FORMS } from "./job-options.js";
import { LEDGER_VARIABLE } from "./step.js";

const SIGNAL_BASE = 128;
const usage = "[OPTIONS] [COMMAND [ARGUMENTS]]";

void runCommand({ name: "salloc", usage, forms: SALLOC_FORMS, takesCommand: true }, (call) => {
  const options = new Options([...givenByVariables("SALLOC"), ...call.options.given]);
  const [program = process.env.SHELL || "/bin/sh", ...args] = call.words;
  const name = call.words.length > 0 ? basename(program) : "interactive";
  const say = (message: string): void => (options.has("quiet") ? undefined : note(`salloc: ${message}`));
  return withAllocation(
    call.connection(),
    { program: "salloc", name, options },
    async ({ job, variables }) => {
      say(`Granted job allocation ${job.number}`);
      const placed = slurmVariables({
        ...job,
        array: undefined,
        slurm: job.slurm as SlurmJob,
        attempt: 1,
        nodes: nodesOf(job),
      });
      const ledger = mkdtempSync(join(tmpdir(), "muster-steps-"));
      try {
        const env = {
          ...withoutOwnJob(process.env),
          ...variables,
          ...asVariables(placed),
          [LEDGER_VARIABLE]: ledger,
        };
        const child = spawn(program, args, { stdio: "inherit", env, cwd: options.text("chdir") });
        // The terminal sends these to the command too.
        for (const signal of ["SIGINT", "SIGQUIT"]) process.on(signal, () => {});
        for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
        const [code, signal] = await once(child, "exit");
        return code ?? SIGNAL_BASE + constants.signals[signal as NodeJS.Signals];
      } finally {
        rmSync(ledger, { recursive: true, force: true });
        say(`Relinquishing job allocation ${job.number}`);
      }
    },
  );
});
