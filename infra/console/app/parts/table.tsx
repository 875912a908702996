import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { go, hrefWith, useRoute } from "../route.js";

const MAX_PAGES_BACK = 50;
/** A column of prose wraps, and one that fills takes the width that is left and is cut short there. */
const KINDS = new Map([
  ["#", "number"],
  ["~", "prose"],
  ["*", "fill"],
]);

interface TableProps<Row> {
  readonly rows: readonly Row[];
  readonly keyOf: (row: Row) => string | number | bigint;
  /** By heading. Its first character may be one of `KINDS`. A column with nothing in it is left out. */
  readonly columns: Readonly<Record<string, (row: Row) => ComponentChildren>>;
  readonly empty?: ComponentChildren;
  /** Comes before the other columns. */
  readonly select?: { readonly all: ComponentChildren; one(row: Row): ComponentChildren } | undefined;
}

export function Table<Row>({ rows, keyOf, columns, empty, select }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  const all = Object.entries(columns)
    .map(([heading, cell]) => ({
      name: heading.replace(/^[#~*]/, ""),
      kind: KINDS.get(heading.charAt(0)),
      cells: rows.map((row) => cell(row)),
    }))
    .filter(({ cells }) => cells.some((cell) => cell || cell === 0));
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {select && <th class="tick">{select.all}</th>}
            {all.map(({ name, kind }) => (
              <th key={name} class={kind}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={String(keyOf(row))}>
              {select && <td class="tick">{select.one(row)}</td>}
              {all.map(({ name, kind, cells }) => (
                <td key={name} class={kind} data-label={name}>
                  {cells[index]}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** `next` is the next page's token, or empty on the last. `back` in the URL has the tokens of the pages before. */
export function Pager({ next }: { next: string }) {
  const { param } = useRoute();
  const page = param("page");
  const back = param("back").split("\n").filter(Boolean);
  if (!next && !page) return null;
  const earlier = { page: back.at(-1), back: back.slice(0, -1).join("\n") };
  const later = { page: next, back: [...back, page].slice(-MAX_PAGES_BACK).join("\n").trim() };
  const links = {
    "First page": back.length > 0 && hrefWith({}),
    "Previous page": page && hrefWith(earlier),
    "Next page": next && hrefWith(later),
  };
  return (
    <nav class="pager" aria-label="Pages">
      {Object.entries(links).map(
        ([text, href]) =>
          href && (
            <a key={text} class="button" href={href}>
              {text}
            </a>
          ),
      )}
    </nav>
  );
}

/** A filter that lives in the URL. It applies on Enter, or when it loses the focus. */
export function TextFilter({ name, label }: { name: string; label: string }) {
  const value = useRoute().param(name);
  const typed = useTyped(value);
  return (
    <>
      <input
        type="search"
        name={name}
        aria-label={label}
        placeholder={label}
        {...typed}
        onChange={({ currentTarget }) => go(hrefWith({ [name]: currentTarget.value.trim() }))}
      />
      {typed.value.trim() !== value && <small class="hint dim">Press Enter to apply</small>}
    </>
  );
}

interface ChoiceProps {
  readonly name: string;
  readonly label: string;
  readonly choices: readonly (readonly [value: string, text: string])[];
  /** If it is not the URL's own. */
  readonly value?: string;
}

/** A link's value that is none of the choices is shown as it is. */
export function ChoiceFilter({ name, label, choices, value }: ChoiceProps) {
  const { param } = useRoute();
  const chosen = value ?? param(name);
  const all = choices.some(([each]) => each === chosen) ? choices : [...choices, [chosen, chosen]];
  return (
    <select
      aria-label={label}
      value={chosen}
      onChange={({ currentTarget }) => go(hrefWith({ [name]: currentTarget.value }))}
    >
      {all.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** Props for an input that follows `given`, and keeps what is being typed through live updates. */
export function useTyped(given: string) {
  const [value, setValue] = useState(given);
  useEffect(() => setValue(given), [given]);
  return {
    value,
    onInput: ({ currentTarget }: { currentTarget: HTMLInputElement }) => setValue(currentTarget.value),
  };
}
