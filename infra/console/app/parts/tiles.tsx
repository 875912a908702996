import type { ComponentChildren } from "preact";
import { amountIn } from "../../../client/wording/efficiency.js";
import { amountText, type Quantities, resourceLabel, resourcesShown, sum } from "../format.js";
import { Meter } from "./basics.js";

interface TileProps {
  readonly label: string;
  readonly value: ComponentChildren;
  readonly of?: string;
  readonly fraction?: number;
}

export function Tile({ label, value, of, fraction }: TileProps) {
  return (
    <section class="card tile" aria-label={label}>
      <span class="dim">{label}</span>
      <strong>
        {value} {of && <small>of {of}</small>}
      </strong>
      {fraction !== undefined && <Meter fraction={fraction} />}
    </section>
  );
}

/** A tile for each resource that is offered. */
export function ResourceTiles({
  offered,
  holdings,
}: {
  offered: Quantities;
  holdings: readonly Quantities[];
}) {
  return (
    <>
      {resourcesShown([offered], holdings).map((name) => {
        const [held, all] = [sum(holdings, (each) => amountIn(each[name])), amountIn(offered[name])];
        const amounts = { value: amountText(name, held), of: amountText(name, all), fraction: held / all };
        return <Tile key={name} label={resourceLabel(name)} {...amounts} />;
      })}
    </>
  );
}

/** How much of a resource is held, of what is offered. Nothing if none is offered. */
export function Held({
  name,
  held,
  offered,
}: {
  name: string;
  held: Quantities;
  offered: Quantities | undefined;
}) {
  const [part, all] = [amountIn(held[name]), amountIn(offered?.[name])];
  if (all === 0) return null;
  return (
    <Meter fraction={part / all}>
      {amountText(name, part)} / {amountText(name, all)}
    </Meter>
  );
}
