import type { Tone } from "./basics.js";

export interface Cell {
  /** What stands in it, unless the grid is dense. */
  readonly mark: number;
  readonly name: string;
  readonly tone: Tone;
  /** Its state, in a few words. */
  readonly text: string;
  readonly href?: string;
}

/** How many there are in each state. */
export function Legend({ cells }: { cells: readonly Pick<Cell, "tone" | "text">[] }) {
  return (
    <ul class="legend">
      {[...new Map(cells.map(({ text, tone }) => [text, tone]))].map(([text, tone]) => (
        <li key={text}>
          <i class={tone} />
          {cells.filter((cell) => cell.text === text).length} {text}
        </li>
      ))}
    </ul>
  );
}

export function Grid({ cells, dense }: { cells: readonly Cell[]; dense?: boolean }) {
  return (
    <ul class={dense ? "grid dense" : "grid"}>
      {cells.map(({ mark, name, tone, text, href }) => {
        const [title, shown] = [`${name}: ${text}`, !dense && mark];
        return (
          <li key={mark} class={tone} title={title} aria-label={href ? undefined : title}>
            {href ? (
              <a href={href} aria-label={title} tabIndex={dense ? -1 : 0}>
                {shown}
              </a>
            ) : (
              shown
            )}
          </li>
        );
      })}
    </ul>
  );
}
