// The README's picture: a researcher's commands against the lab, and their real answers.

import { stripVTControlCharacters } from "node:util";
import type { Browser } from "playwright-core";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { MUSTER } from "../../test/support/sandbox.js";
import type { Lab } from "./lab.js";

const SCRIPT = `#!/bin/sh
#SBATCH --job-name=ablate --partition=language --gres=gpu:8 --time=4:00:00
train ablate.yaml
`;
const STYLE = `
  body { margin: 0 }
  pre { display: inline-block; margin: 0; padding: 18px 22px; max-width: 124ch; border-radius: 10px;
        white-space: pre-wrap; font: 14px/1.45 "DejaVu Sans Mono", monospace; background: #12141a; color: #c4c9d4 }
  b { color: #7ee2a8 } b::before { content: "$ "; color: #7c8496 }
  i { color: #8f9bff; font-style: normal }`;

export async function photographTerminal(browser: Browser, lab: Lab, path: string): Promise<void> {
  const { muster } = lab;
  const env = await lab.loginOf("ben");
  muster.write("ablate.sh", SCRIPT);
  await muster.ok(["slurm", "install", muster.path("bin")]);
  const steps: [command: string, remark: string, answer: string][] = [];
  async function type(command: string, remark: string): Promise<string> {
    // `script` gives the command a terminal, on which jobs go by their numbers.
    const typed = command.replace(/^muster/, `${process.execPath} ${MUSTER}`);
    const { code, stdout } = await muster.spawnProgram("script", ["-qec", typed, "/dev/null"], { env })
      .exited;
    if (code !== 0) throw new Error(`${command} exited with ${code}: ${stdout}`);
    const answer = stripVTControlCharacters(stdout).replaceAll("\r", "").trimEnd();
    steps.push([command, remark, answer]);
    return answer;
  }
  const [number] = /\d+/.exec(await type("sbatch ablate.sh", "your batch script, as it is")) ?? [];
  await type(`muster explain ${number}`, "why it waits, and until when");
  const { jobs } = await muster.jobs.listJobs({
    allOwners: true,
    states: [JobState.FAILED],
    jobSet: "lr-sweep",
  });
  await type(`muster explain ${jobs.at(-1)?.number}`, "and why that one failed");

  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, deviceScaleFactor: 2 });
  await page.setContent(`<style>${STYLE}</style><pre></pre>`);
  await page.locator("pre").evaluate((pre, shown) => {
    const tag = (name: string, textContent: string) =>
      Object.assign(document.createElement(name), { textContent });
    for (const [place, [command, remark, answer]] of shown.entries())
      pre.append(
        place > 0 ? "\n\n" : "",
        tag("b", command.padEnd(24)),
        tag("i", `# ${remark}`),
        `\n${answer}`,
      );
  }, steps);
  await page.locator("pre").screenshot({ path, omitBackground: true });
}
