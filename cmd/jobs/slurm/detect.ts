// Batch scripts among what `muster submit` and `muster run` are given.

import { open, stat } from "node:fs/promises";
import { basename } from "node:path";
import { readFileBytes } from "../../../infra/formats/text.js";

const HEAD_BYTES = 2 ** 16;
const DIRECTIVE = /^#SBATCH\s+-/m;
const SHELL = /^(ba|z|da|k|t?c)?sh$/;

/** The start of a regular file. A pipe can be read only once, and whoever reads a bad file next says what is wrong. */
async function headOf(path: string): Promise<string> {
  try {
    if (!(await stat(path)).isFile()) return "";
    const file = await open(path);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(HEAD_BYTES)).finally(() => file.close());
    return new TextDecoder().decode(buffer.subarray(0, bytesRead));
  } catch {
    return "";
  }
}

export async function isBatchScript(path: string): Promise<boolean> {
  const head =
    path === "-"
      ? new TextDecoder().decode((await readFileBytes(path, "standard input")).subarray(0, HEAD_BYTES))
      : await headOf(path);
  return (
    DIRECTIVE.test(head) ||
    !!/^#!(.*)/
      .exec(head)?.[1]
      ?.split(/[\s/]/)
      .some((word) => SHELL.test(word))
  );
}

/** Such a job would succeed without the GPUs and the rest that its script asks for. */
export async function refuseDirectives([program = "", ...args]: readonly string[]): Promise<void> {
  const interpreted = SHELL.test(basename(program)) || /^python[\d.]*$/.test(basename(program));
  const path = interpreted ? args.find((arg) => !arg.startsWith("-")) : program.includes("/") && program;
  if (path && DIRECTIVE.test(await headOf(path)))
    throw new Error(
      `${path} has #SBATCH lines, which "muster run" would ignore: use "muster submit ${path}" or sbatch. To ignore them, put "env" before the command`,
    );
}
