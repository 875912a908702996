import { useState } from "preact/hooks";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { numberText } from "../format.js";
import { useRoute } from "../route.js";
import { type Filter, groupOf, jobsText, type Subject, totalOf, useCount } from "../steering/subject.js";
import { SteeringOf } from "./steering.js";

interface Ticks {
  /** The filter that they were made under. */
  readonly key: string;
  readonly isAll: boolean;
  /** By id, those that are the other way. */
  readonly flipped: ReadonlyMap<string, Job>;
}

/** The total of a list of jobs, its tick boxes and what can be done to those that are ticked, on any page. */
export function useSelection(filter: Filter, shown: readonly Job[], nameOf: (job: Job) => string) {
  const { at } = useRoute();
  const [key, groups] = [JSON.stringify(filter), useCount(filter)];
  const none: Ticks = { key, isAll: false, flipped: new Map() };
  const [ticks, setTicks] = useState(none);
  const { isAll, flipped } = ticks.key === key && !at ? ticks : none;

  function flip(job: Job): void {
    const others = new Map(flipped);
    if (!others.delete(job.id)) others.set(job.id, job);
    setTicks({ key, isAll, flipped: others });
  }
  const select = {
    all: (
      <input
        type="checkbox"
        aria-label="Select all"
        title="Select all that match, on every page"
        checked={isAll && flipped.size === 0}
        indeterminate={flipped.size > 0}
        onChange={() => setTicks({ ...none, isAll: !isAll })}
      />
    ),
    one: (job: Job) => (
      <input
        type="checkbox"
        aria-label={`Select ${nameOf(job)}`}
        checked={isAll !== flipped.has(job.id)}
        onChange={() => flip(job)}
      />
    ),
  };

  const latest = (job: Job): Job => shown.find(({ id }) => id === job.id) ?? job;
  const subject: Subject = isAll
    ? {
        groups: [...(groups ?? []), ...shown.map(groupOf)],
        matching: { filter, except: new Set(flipped.keys()) },
      }
    : { groups: [...flipped.values()].map(latest).map(groupOf) };
  const total = groups && totalOf(groups);
  const ticked = isAll ? total && Math.max(0, total - flipped.size) : flipped.size;
  const summary =
    total === undefined
      ? isAll && "All that match are selected"
      : ticked
        ? `${numberText(ticked)} of ${numberText(total)} selected`
        : total > 0 && jobsText(total);
  const actions = (
    <>
      <span class="dim" role="status">
        {summary}
      </span>
      {!at && <SteeringOf subject={subject} onDone={() => setTicks(none)} />}
    </>
  );
  return { select: at ? undefined : select, actions };
}
