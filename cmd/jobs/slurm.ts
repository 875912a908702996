import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "@commander-js/extra-typings";
import { shellWord } from "../../infra/support/words.js";
import { examples } from "../support/options/help.js";
import { note } from "../support/output/print.js";
import { BIN_VARIABLE, INSTALLED_MARK, isInstalled } from "./slurm/environment.js";

const COMMANDS = ["sbatch", "srun", "salloc", "squeue", "scancel", "sacct", "sinfo", "scontrol"];
/** Not a shell, which would drop exported functions such as `module`. A `#!` line cannot hold a path with spaces. */
const INTERPRETER = /\s/.test(process.execPath) ? "/usr/bin/env -S node" : process.execPath;

export const command = new Command("slurm")
  .description("Slurm's commands, as clients of Muster.")
  .addHelpText("after", examples(["muster slurm install ~/muster-slurm"]));

command
  .command("install")
  .description(
    `Write ${COMMANDS.join(", ")} into a folder. Put it on your PATH; the nodes need it at the same path.`,
  )
  .argument("<dir>", "the folder, which is made if need be")
  .action((named) => {
    const dir = resolve(named);
    const foreign = COMMANDS.map((name) => join(dir, name)).find(
      (path) => existsSync(path) && !isInstalled(path),
    );
    if (foreign)
      throw new Error(`${foreign} is not Muster's, and may be a real Slurm's: choose another folder`);
    mkdirSync(dir, { recursive: true });
    for (const name of COMMANDS) {
      const lines = [
        `#!${INTERPRETER} --`,
        INSTALLED_MARK,
        `process.env.${BIN_VARIABLE} = ${JSON.stringify(dir)};`,
        `const path = ${JSON.stringify(fileURLToPath(new URL("../bundles/_run.cjs", import.meta.url)))};`,
        // A package.json above the folder may make this file an ES module.
        'const loaded = typeof require === "function" ? Promise.resolve(require(path)) : import(path).then((each) => each.default);',
        `loaded.then(({ runBundle }) => runBundle("slurm.${name}"));`,
      ];
      writeFileSync(join(dir, name), `${lines.join("\n")}\n`, { mode: 0o755 });
    }
    note(`Installed. To use them: export PATH=${shellWord(dir)}:$PATH`);
  });
