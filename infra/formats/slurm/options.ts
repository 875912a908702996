// Command lines as getopt_long reads them, which is how Slurm's users write them.
import { invalid, quoted, Refusal } from "../../../domain/refusal.js";

export interface OptionForm {
  readonly name: string;
  readonly aliases: readonly string[];
  readonly value: "none" | "required" | "optional";
}

export interface Given {
  readonly name: string;
  readonly value: string;
  /** For messages, such as `job.sh:3: --time`. */
  readonly where: string;
}

/** From words such as `time,t=`: a name and its aliases, then `=` if it takes a value, or `?` if it may. */
export function formsOf(text: string): OptionForm[] {
  return (text.match(/\S+/g) ?? []).map((word) => {
    const [name = "", ...aliases] = word.replace(/[=?]$/, "").split(",");
    return {
      name,
      aliases,
      value: word.endsWith("=") ? "required" : word.endsWith("?") ? "optional" : "none",
    };
  });
}

function longForm(forms: readonly OptionForm[], text: string, place: string): OptionForm {
  const namesOf = ({ name, aliases }: OptionForm): string[] =>
    [name, ...aliases].filter(({ length }) => length > 1);
  const exact = forms.find((form) => namesOf(form).includes(text));
  const [form, ...others] = exact
    ? [exact]
    : forms.filter((each) => namesOf(each).some((name) => name.startsWith(text)));
  if (!form) throw invalid(place, `unrecognized option ${quoted(`--${text}`)}`);
  if (others.length === 0) return form;
  throw invalid(
    place,
    `--${text} is ambiguous: ${[form, ...others].map(({ name }) => `--${name}`).join(", ")}`,
  );
}

/** Stops at the first word that is no option, unless `anywhere`. `place` names a file's line. */
export function readOptions(
  forms: readonly OptionForm[],
  words: readonly string[],
  { place = "", anywhere = false } = {},
): { given: Given[]; rest: string[] } {
  const given: Given[] = [];
  const [left, rest] = [[...words], [] as string[]];
  function take({ name, value: wants }: OptionForm, attached: string | undefined): void {
    const where = `${place && `${place}: `}--${name}`;
    const value = attached ?? (wants === "required" ? left.shift() : "");
    if (value === undefined) throw invalid(where, "needs a value");
    if (wants === "none" && attached !== undefined) throw invalid(where, "takes no value");
    given.push({ name, value, where });
  }
  for (let word = left.shift(); word !== undefined && word !== "--"; word = left.shift()) {
    const [, long, value] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (long !== undefined) take(longForm(forms, long, place), value);
    else if (!/^-./.test(word)) {
      rest.push(word);
      if (!anywhere) break;
    } else {
      for (let at = 1; at < word.length; at++) {
        const form = forms.find(({ aliases }) => aliases.includes(word.charAt(at)));
        if (!form) throw invalid(place, `unrecognized option ${quoted(`-${word.charAt(at)}`)}`);
        take(form, (form.value !== "none" && word.slice(at + 1)) || undefined);
        if (form.value !== "none") break;
      }
    }
  }
  return { given, rest: [...rest, ...left] };
}

/** The options of one command, from the weakest source to the strongest. */
export class Options {
  constructor(readonly given: readonly Given[]) {}

  /** Of options that rule each other out, the one that stands. */
  last(...names: string[]): Given | undefined {
    return this.given.findLast(({ name }) => names.includes(name));
  }

  has(name: string): boolean {
    return this.last(name) !== undefined;
  }

  text(name: string): string | undefined {
    return this.last(name)?.value;
  }

  /** The items of every use of the option. An empty list is refused, lest an unset variable pass for "all". */
  list(name: string): string[] | undefined {
    const uses = this.given.filter((each) => each.name === name);
    const items = uses
      .flatMap(({ value }) => value.split(/,(?![^[]*\])/))
      .map((item) => item.trim())
      .filter(Boolean);
    if (uses.length > 0 && items.length === 0) throw invalid(`--${name}`, "cannot be empty");
    return uses.length > 0 ? items : undefined;
  }

  /** What `parse` throws is told with the option's place. */
  read<T>(name: string, parse: (text: string) => T): T | undefined {
    const given = this.last(name);
    try {
      return given && parse(given.value);
    } catch (error) {
      throw invalid(given?.where ?? "", error instanceof Refusal ? error.problem : (error as Error).message);
    }
  }
}
