// A batch script and its #SBATCH lines.
import { invalid, quoted } from "../../../domain/refusal.js";
import { shellWord } from "../../support/words.js";
import { oddSpaceIn } from "../pasted.js";
import { decodeText } from "../text.js";
import { type Given, type OptionForm, readOptions } from "./options.js";

const DIRECTIVE = "#SBATCH";
const WORD = /(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^ \t"'\\#])+|#.*|["'\\]/g;
const QUOTING = /"((?:[^"\\]|\\.)*)"|'([^']*)'|\\(.)/g;
const LOGIN_SHELL = /^#!.*\b(?:ba|da|k|z)?sh(?:[ \t].*)?[ \t](?:-[a-zA-Z]*l[a-zA-Z]*|--login)\s/;
const MAX_WARNINGS = 5;

export interface BatchScript {
  /** What to run. */
  readonly bytes: Buffer;
  readonly given: Given[];
  readonly warnings: string[];
}

/** Quotes group and are dropped, a bare `#` starts a comment, and nothing is expanded. */
export function wordsOf(line: string, place: string): string[] {
  return (line.match(WORD) ?? [])
    .filter((word) => !word.startsWith("#"))
    .map((word) => {
      if (word === "\\")
        throw invalid(place, "a directive cannot go on to the next line; start that with #SBATCH");
      if (word === '"' || word === "'") throw invalid(place, `a ${word} is not closed`);
      const bare = word.replace(QUOTING, "x");
      const odd = oddSpaceIn(bare);
      if (odd) throw invalid(place, odd);
      if (/^-?[\u2010-\u2015\u2212]|(^|=)[\u2018\u2019\u201c\u201d]/.test(bare))
        throw invalid(place, `${quoted(word)} has a typographic dash or quote; type it again`);
      return word.replace(
        QUOTING,
        (_, double?: string, single?: string, escaped = "") =>
          double?.replace(/\\(["\\])/g, "$1") ?? single ?? escaped,
      );
    });
}

function doubtAbout(line: string, firstCommand: number): string | undefined {
  if (line.startsWith(DIRECTIVE))
    return `this directive has no effect, since it is below the first command, on line ${firstCommand}`;
  if (/^\s*#sbatch\s+-/i.test(line))
    return "this is only a comment: a directive starts its line with #SBATCH, in capitals";
  if (/^#(PBS|BSUB|\$)\s+-/.test(line)) return "this directive has no effect: only #SBATCH lines are read";
  return /^\s*#/.test(line) ? undefined : oddSpaceIn(line.replace(QUOTING, "").replace(/ #.*/, ""));
}

export function readBatchScript(bytes: Buffer, name: string, forms: readonly OptionForm[]): BatchScript {
  const text = decodeText(bytes, name);
  const lines = text.split("\n");
  if (!text.startsWith("#!"))
    throw invalid(name, "this is not a batch script: its first line must start with #!, as in #!/bin/bash");
  const odd = oddSpaceIn(lines[0] ?? "");
  if (odd) throw invalid(`${name}:1`, odd);
  const [given, warnings] = [[] as Given[], [] as string[]];
  let firstCommand = 0;
  for (const [index, line] of lines.entries()) {
    const place = `${name}:${index + 1}`;
    if (firstCommand === 0 && line.startsWith(DIRECTIVE)) {
      const read = readOptions(forms, wordsOf(line.slice(DIRECTIVE.length), place), { place });
      const [stray] = read.rest;
      if (stray !== undefined)
        throw invalid(
          place,
          `${quoted(stray)} is not an option; quote a value with spaces, and start a comment with #`,
        );
      given.push(...read.given);
      continue;
    }
    if (!/^\s*(#|$)/.test(line)) firstCommand ||= index + 1;
    const doubt = doubtAbout(line, firstCommand);
    if (doubt && warnings.length < MAX_WARNINGS) warnings.push(`${place}: ${doubt}`);
  }
  // In a file with Unix line ends, a carriage return is there on purpose.
  const isClean = bytes.toString("latin1", 0, 2) === "#!" && bytes.includes("\n") && !bytes.includes("\r\n");
  return { bytes: isClean ? bytes : Buffer.from(text), given, warnings };
}

/**
 * A login shell's profile resets PATH, and may replace BASH_ENV too, as Lmod's does. So the script itself puts `dir`
 * back, on the line of its first command: lines keep their numbers, and `sbatch $0` still finds the directives.
 */
export function keepingOnPath(script: Buffer, dir: string | undefined): Buffer {
  const text = script.toString("latin1");
  const at = text.search(/(?<=\n)[ \t]*[^#\s]/);
  if (!dir || at < 0 || !LOGIN_SHELL.test(text)) return script;
  const words = Buffer.from(`PATH=${shellWord(dir)}:$PATH; `);
  return script.indexOf(words) === at
    ? script
    : Buffer.concat([script.subarray(0, at), words, script.subarray(at)]);
}
