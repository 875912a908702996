import { useState } from "preact/hooks";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { useQuery } from "../live.js";
import { api, visitor } from "../session.js";
import { type Filter, type Group, groupOf, type Subject, useCount } from "../steering/subject.js";
import { VERBS } from "../steering/verbs.js";
import { type Asked, SteeringDialog } from "./steering-dialog.js";

/** A button for each thing that the visitor may do to some of the jobs. */
export function SteeringOf({ subject, onDone }: { subject: Subject; onDone?: () => void }) {
  const [asked, setAsked] = useState<Asked>();
  const caller = visitor();
  const { data: queues } = useQuery(
    "",
    async (call) => {
      const statuses = caller.role === "admin" ? [] : (await api.queues.listQueues({}, call)).queues;
      return new Map(statuses.map(({ queue }) => [queue?.name, queue]));
    },
    "long",
  );
  function close(isDone: boolean): void {
    setAsked(undefined);
    if (isDone) onDone?.();
  }
  return (
    <>
      {VERBS.map((verb) => {
        const mayChange = ({ queue, owner }: Group): boolean => verb.may(caller, queues?.get(queue), owner);
        return (
          queues &&
          subject.groups.some((group) => verb.states.includes(group.state) && mayChange(group)) && (
            <button
              key={verb.name}
              type="button"
              class={verb.danger ? "danger" : ""}
              onClick={() => setAsked({ verb, subject, mayChange })}
            >
              {verb.name}
            </button>
          )
        );
      })}
      {asked && <SteeringDialog {...asked} onClose={close} />}
    </>
  );
}

export function Steering({ jobs }: { jobs: readonly Job[] }) {
  return <SteeringOf subject={{ groups: jobs.map(groupOf) }} />;
}

export function SteeringOfAll({ filter }: { filter: Filter }) {
  return <SteeringOf subject={{ groups: useCount(filter) ?? [], matching: { filter } }} />;
}
