import type { ComponentChildren } from "preact";
import { nodeKey } from "../../../../domain/capacity/state.js";
import type { NodeName } from "../../../../gen/muster/v1/capacity_pb.js";
import { hrefTo } from "../route.js";

/** `id` may be the job's number. */
export function JobLink({ id, children }: { id: string | number; children?: ComponentChildren }) {
  return (
    <a href={hrefTo("jobs", String(id))} class={children ? "" : "mono"}>
      {children || id}
    </a>
  );
}

/** A long name is cut short, and the index after it never is. */
export function JobName({
  id,
  name,
  arrayIndex,
}: {
  id: string;
  name: string;
  arrayIndex?: number | undefined;
}) {
  const index = arrayIndex === undefined ? "" : `[${arrayIndex}]`;
  return (
    <a
      href={hrefTo("jobs", id)}
      class="job-name"
      title={`${name || id}${index}`}
      aria-label={`${name || id}${index}`}
    >
      <span>{name || id}</span>
      {index}
    </a>
  );
}

export function JobSetLink({ queue, jobSet }: { queue: string; jobSet: string }) {
  return <a href={hrefTo("jobs", "set", { queue, set: jobSet })}>{jobSet}</a>;
}

export function NodeLink({ node }: { node: Pick<NodeName, "cluster" | "name"> | undefined }) {
  return node ? <a href={hrefTo("nodes", nodeKey(node))}>{node.name}</a> : null;
}

export function ReservationLink({ fullName }: { fullName: string }) {
  return (
    <a href={hrefTo("reservations", fullName)} title={fullName}>
      {fullName.split("/").at(-1)}
    </a>
  );
}
