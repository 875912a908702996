// What the eight commands share. They start often, so they load neither the rest of the CLI nor its parser.
import { userInfo } from "node:os";
import type { ConnectError } from "@connectrpc/connect";
import { Refusal } from "../../../domain/refusal.js";
import { type Connection, connect } from "../../../infra/client/connection.js";
import { resolveTarget } from "../../../infra/client/target.js";
import { formsOf, type OptionForm, Options, readOptions } from "../../../infra/formats/slurm/options.js";
import { note, print } from "../../support/output/print.js";

/** Tools choose their options by this, so it is the version whose behaviour the commands follow. */
export const SLURM_VERSION = "22.05.8";
const COMMON = formsOf("help usage version,V verbose,v");

export interface Call {
  readonly options: Options;
  /** The words that are no options. */
  readonly words: string[];
  /** Made at the first call. */
  connection(): Connection;
  warn(message: string): void;
}

interface Command {
  readonly name: string;
  readonly usage: string;
  readonly forms: readonly OptionForm[];
  /** The first word that is no option ends the options. */
  readonly takesCommand?: boolean;
}

export function unixUser(): string {
  try {
    return userInfo().username;
  } catch {
    // In a container, the account may have no name.
    return process.env.USER ?? "";
  }
}

/** `run` gives the exit code. */
export async function runCommand(
  { name, usage, forms, takesCommand }: Command,
  run: (call: Call) => Promise<number | undefined>,
): Promise<void> {
  const args = process.argv.slice(2);
  // A new title overwrites the arguments, which every user of the machine can read.
  if (args.some((arg) => arg.startsWith("--expo"))) process.title = name;
  process.stdout.on("error", () => process.exit(takesCommand ? 141 : 0));
  process.stderr.on("error", () => {});
  // Node exits when nothing is left to wait for, which must not pass for a success.
  process.exitCode = 1;
  let made: Connection | undefined;
  function connection(): Connection {
    made ??= connect({ ...resolveTarget(), notify: note });
    return made;
  }
  try {
    const { given, rest } = readOptions([...forms, ...COMMON], args, { anywhere: !takesCommand });
    const options = new Options(given);
    let code: number | undefined;
    if (options.has("version")) print(`slurm ${SLURM_VERSION}`);
    else if (options.last("help", "usage")) {
      print(`Usage: ${name} ${usage}`);
      print("This is a client of Muster, whose docs/slurm.md lists the options.");
    } else {
      const warn = (message: string): void => note(`${name}: warning: ${message}`);
      code = await run({ options, words: rest, connection, warn });
    }
    process.exitCode = code ?? 0;
  } catch (error) {
    const { rawMessage, message } = error as Partial<ConnectError>;
    note(`${name}: error: ${rawMessage || message}`);
    // As in Slurm, which exits 255 for a mistake in a job's options.
    const isOfOption =
      error instanceof Refusal && /--[a-z-]+:|unrecognized option|is ambiguous/.test(error.message);
    process.exitCode = takesCommand && isOfOption ? 255 : 1;
  } finally {
    made?.close();
  }
}
