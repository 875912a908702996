import { useState } from "preact/hooks";
import { plural } from "../../../../domain/text.js";
import type { ChangedJobs, Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { refresh } from "../live.js";
import { api, problemOf } from "../session.js";
import { Notice } from "./basics.js";
import { Dialog } from "./dialog.js";

interface Verb {
  readonly name: string;
  readonly danger?: boolean;
  readonly field?: { readonly label: string; readonly number?: boolean };
  appliesTo(job: Job): boolean;
  call(selector: { jobIds: string[] }, value: string): Promise<ChangedJobs>;
}

const VERBS: readonly Verb[] = [
  {
    name: "Reprioritize",
    field: { label: "Priority (lower goes first)", number: true },
    appliesTo: ({ endTime }) => !endTime,
    call: (selector, value) => api.jobs.reprioritizeJobs({ selector, priority: Number(value) }),
  },
  {
    name: "Retry",
    appliesTo: ({ state }) => state === JobState.FAILED || state === JobState.CANCELLED,
    call: (selector) => api.jobs.retryJobs({ selector }),
  },
  {
    name: "Cancel",
    danger: true,
    field: { label: "Reason (optional)" },
    appliesTo: ({ endTime }) => !endTime,
    call: (selector, reason) => api.jobs.cancelJobs({ selector, reason }),
  },
];

interface Asked {
  readonly verb: Verb;
  /** Fixed when the dialog opens, whatever the page shows since. */
  readonly jobIds: string[];
}

function Confirm({ verb, jobIds, onClose }: Asked & { onClose: (done: boolean) => void }) {
  const [problem, setProblem] = useState("");
  const title = `${verb.name} ${plural(jobIds.length, "job")}`;
  const style = verb.danger ? "primary danger" : "primary";
  async function submit(form: HTMLFormElement): Promise<void> {
    try {
      await verb.call({ jobIds }, String(new FormData(form).get("value") ?? ""));
      refresh();
      onClose(true);
    } catch (error) {
      setProblem(problemOf(error));
    }
  }
  return (
    <Dialog title={title} onClose={() => onClose(false)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        {verb.field && (
          <label class="field" for="value">
            {verb.field.label}
            {verb.field.number ? (
              <input id="value" name="value" type="number" step="any" required />
            ) : (
              <input id="value" name="value" type="text" />
            )}
          </label>
        )}
        {problem && <Notice tone="bad">{problem}</Notice>}
        <div class="actions">
          <button type="button" onClick={() => onClose(false)}>
            Back
          </button>
          <button type="submit" class={style}>
            {title}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

/** A button for each thing that can be done to some of the jobs. */
export function Steering({ jobs, onDone }: { jobs: readonly Job[]; onDone?: () => void }) {
  const [asked, setAsked] = useState<Asked>();
  function close(done: boolean): void {
    setAsked(undefined);
    if (done) onDone?.();
  }
  return (
    <>
      {VERBS.map((verb) => {
        const jobIds = jobs.filter(verb.appliesTo).map(({ id }) => id);
        return (
          jobIds.length > 0 && (
            <button
              key={verb.name}
              type="button"
              class={verb.danger ? "danger" : ""}
              onClick={() => setAsked({ verb, jobIds })}
            >
              {verb.name}
            </button>
          )
        );
      })}
      {asked && <Confirm {...asked} onClose={close} />}
    </>
  );
}
