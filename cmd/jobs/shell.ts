import { Code, ConnectError } from "@connectrpc/connect";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { Misuse } from "../support/failure.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { execute, rankOption } from "./exec.js";
import { attachTo } from "./interactive.js";
import { type RunFlags, run, command as runCommand } from "./run.js";

const OWN_SHELL = ["sh", "-c", 'command -v "$SHELL" >/dev/null && exec "$SHELL"; exec sh'];

/** Those of `run` that make sense for a shell. */
const SHARED = new Set(
  (
    "name queue job-set priority priority-class label image sync workdir env export env-file time grace linger " +
    "cpu memory gpus resource cluster reservation exclude selector toleration dry-run"
  ).split(" "),
);
const shared = runCommand.options.filter((option) => SHARED.has(option.name()));

export const command = clientCommand("shell")
  .description(
    "Get a shell on a node, as a job. It outlives a dropped connection, and is stopped when nobody has been " +
      'attached for --linger. "~." at the start of a line detaches. With a job, return to its terminal, or ' +
      "open a shell inside it if it has none.",
  )
  .argument("[job]", "its number or id")
  .addOption(rankOption)
  .addHelpText("after", examples(["muster shell --gpus 1 --time 2h", "muster shell 1042"]))
  .action(async (job, options) => {
    if (job === undefined) {
      if (options.rank !== undefined) throw new Misuse("--rank needs a job");
      return run(OWN_SHELL, { name: "shell", ...options, pty: true } as RunFlags);
    }
    const given = shared.find((option) => command.getOptionValueSource(option.attributeName()) === "cli");
    if (given) throw new Misuse(`--${given.name()} is for a new shell, and job ${job} exists`);
    await withConnection(options, async (connection) => {
      const found = await retrying(connection, () =>
        connection.client(JobService).getJob({ jobId: job }),
      ).catch((error: unknown) => {
        // Whoever may not see the job is told, on opening a session, who may enter it.
        if (ConnectError.from(error).code !== Code.PermissionDenied) throw error;
      });
      const hasTerminal = found?.spec?.pods[0]?.interactive?.terminal && !found.endTime && !options.rank;
      process.exitCode = hasTerminal
        ? await attachTo(connection, found.id, { pty: true, returning: true })
        : await execute(connection, job, { rank: options.rank, pty: true });
    });
  });

for (const option of shared) command.addOption(option);
