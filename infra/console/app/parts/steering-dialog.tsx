import { useEffect, useRef, useState } from "preact/hooks";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { enumText } from "../../../support/words.js";
import { numberText } from "../format.js";
import { problemOf, visitor } from "../session.js";
import { carryOut, type Outcome } from "../steering/carry-out.js";
import { fixed, type Group, jobsText, type Subject, totalOf } from "../steering/subject.js";
import type { Verb } from "../steering/verbs.js";
import { Meter, Notice } from "./basics.js";
import { Dialog } from "./dialog.js";

const MOST_NAMED = 5;

/** Such as "150 of ada's, 50 of yours". */
function tally(groups: readonly Group[], nameOf: (group: Group) => string): string {
  const counts = new Map<string, number>();
  for (const group of groups) counts.set(nameOf(group), (counts.get(nameOf(group)) ?? 0) + group.count);
  const all = [...counts].sort((a, b) => b[1] - a[1]).map(([name, count]) => `${numberText(count)} ${name}`);
  const others = all.length > MOST_NAMED ? `, and those of ${all.length - MOST_NAMED} more` : "";
  return all.slice(0, MOST_NAMED).join(", ") + others;
}

const whose = ({ owner }: Group): string => (owner === visitor().user ? "of yours" : `of ${owner}’s`);

function Result({ verb, total, outcome }: { verb: Verb; total: number; outcome: Outcome }) {
  const { changed, passed, unanswered, problem } = outcome;
  const unsent = total - changed - passed - unanswered;
  const lines = [
    problem,
    passed > 0 && `${jobsText(passed)} ${verb.passed}.`,
    unanswered > 0 &&
      `The server did not answer for ${jobsText(unanswered)}. The list shows whether it acted.`,
    unsent === total ? "Nothing was changed." : unsent > 0 && `Left as they were: ${jobsText(unsent)}.`,
  ];
  return (
    <Notice tone={problem ? "bad" : "good"}>
      {(changed > 0 || !problem) && (
        <strong>
          {verb.done} {jobsText(changed)}.
        </strong>
      )}
      {lines.map((line) => line && <p key={line}>{line}</p>)}
    </Notice>
  );
}

export interface Asked {
  readonly verb: Verb;
  readonly subject: Subject;
  mayChange(group: Group): boolean;
}

/** Its jobs are fixed when it opens, whatever happens since. Closing it stops whatever has not been sent. */
export function SteeringDialog({
  verb,
  subject,
  mayChange,
  onClose,
}: Asked & { onClose(isDone: boolean): void }) {
  const [found, setFound] = useState<Group[] | string>();
  const [run, setRun] = useState<Outcome & { isOver: boolean }>();
  const [stop, closeButton] = [useRef(new AbortController()), useRef<HTMLButtonElement>(null)];
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    fixed(subject, verb.states, stop.current).then(setFound, (error) => setFound(problemOf(error)));
    return () => stop.current.abort();
  }, []);
  const all = Array.isArray(found) ? found : [];
  const [groups, denied] = [all.filter(mayChange), all.filter((group) => !mayChange(group))];
  const total = totalOf(groups);
  const isWorking = run !== undefined && !run.isOver;
  const isDone = run !== undefined && run.changed + run.passed + run.unanswered > 0;
  const isAsking = !isWorking && !isDone;
  useEffect(() => {
    if (!isWorking) (isDone ? closeButton.current : form.current?.querySelector("input"))?.focus();
  }, [isWorking]);

  async function submit(): Promise<void> {
    if (!isAsking || total === 0 || !form.current) return;
    const value = String(new FormData(form.current).get("value") ?? "");
    stop.current = new AbortController();
    const report = (outcome: Outcome): void => setRun({ ...outcome, isOver: false });
    setRun({ ...(await carryOut(verb, groups, value, stop.current.signal, report)), isOver: true });
  }

  const title = found === undefined ? `${verb.name} jobs` : `${verb.name} ${jobsText(total)}`;
  return (
    <Dialog title={title} onClose={() => onClose(isDone)}>
      <form
        ref={form}
        onSubmit={(event) => {
          event.preventDefault();
          void submit();
        }}
      >
        {found === undefined && <p class="dim">Finding the jobs…</p>}
        {typeof found === "string" && <Notice tone="bad">{found}</Notice>}
        {total > 0 && (
          <p>
            {tally(groups, whose)}.
            <br />
            <span class="dim">{tally(groups, ({ state }) => enumText(JobState[state]))}.</span>
          </p>
        )}
        {denied.length > 0 && (
          <p class="dim">
            Left out, since you may not {verb.name.toLowerCase()} them: {tally(denied, whose)}.
          </p>
        )}
        {verb.field && (
          <label class="field" for="value" hidden={!isAsking}>
            {verb.field.label}
            {verb.field.number ? (
              <input id="value" name="value" type="number" step="any" required />
            ) : (
              <input id="value" name="value" type="text" />
            )}
          </label>
        )}
        <div role="status" hidden={!run}>
          {isWorking && (
            <Meter fraction={(run.changed + run.passed) / total}>
              {run.unanswered > 0 ? `${verb.doing}…` : "Waiting for the server…"}
            </Meter>
          )}
          {run?.isOver && <Result verb={verb} total={total} outcome={run} />}
        </div>
        <div class="actions">
          <button
            type="button"
            ref={closeButton}
            onClick={() => (isWorking ? stop.current.abort() : onClose(isDone))}
          >
            {isWorking ? "Stop" : isDone ? "Close" : "Back"}
          </button>
          {(isWorking || !isDone) && (
            <button
              type="submit"
              class={verb.danger ? "primary danger" : "primary"}
              disabled={isWorking || total === 0}
            >
              {title}
            </button>
          )}
        </div>
      </form>
    </Dialog>
  );
}
