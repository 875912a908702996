import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { go, hrefWith, useRoute } from "../route.js";

interface TableProps<Row> {
  readonly rows: readonly Row[];
  readonly keyOf: (row: Row) => string | number | bigint;
  /** By heading. A heading that starts with "#" is that of a number, and one with "~" that of prose. */
  readonly columns: Readonly<Record<string, (row: Row) => ComponentChildren>>;
  readonly empty?: ComponentChildren;
  /** Comes before the other columns. */
  readonly select?: { readonly all: ComponentChildren; one(row: Row): ComponentChildren } | undefined;
}

export function Table<Row>({ rows, keyOf, columns, empty, select }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  const all = Object.entries(columns).map(([heading, cell]) => ({
    name: heading.replace(/^[#~]/, ""),
    kind: heading.startsWith("#") ? "number" : heading.startsWith("~") ? "prose" : "",
    cell,
  }));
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
          {rows.map((row) => (
            <tr key={String(keyOf(row))}>
              {select && <td class="tick">{select.one(row)}</td>}
              {all.map(({ name, kind, cell }) => (
                <td key={name} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** `next` is the next page's token, or empty on the last. */
export function Pager({ next }: { next: string }) {
  const isLater = useRoute().param("page") !== "";
  if (!next && !isLater) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {isLater && (
        <a class="button" href={hrefWith({})}>
          First page
        </a>
      )}
      {next && (
        <a class="button" href={hrefWith({ page: next })}>
          Next page
        </a>
      )}
    </nav>
  );
}

/** A filter that lives in the URL. It applies on Enter, or when it loses the focus. */
export function TextFilter({ name, label }: { name: string; label: string }) {
  const value = useRoute().param(name);
  return (
    <input
      type="search"
      name={name}
      aria-label={label}
      placeholder={label}
      {...useTyped(value)}
      onChange={({ currentTarget }) => go(hrefWith({ [name]: currentTarget.value.trim() }))}
    />
  );
}

export function ChoiceFilter({
  name,
  label,
  choices,
}: {
  name: string;
  label: string;
  choices: readonly (readonly [string, string])[];
}) {
  return (
    <select
      aria-label={label}
      value={useRoute().param(name)}
      onChange={({ currentTarget }) => go(hrefWith({ [name]: currentTarget.value }))}
    >
      {choices.map(([value, text]) => (
        <option key={value} value={value}>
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
