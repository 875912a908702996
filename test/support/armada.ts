// Armada's API on a real server, through clients made from Muster's own descriptors.
import { randomUUID } from "node:crypto";
import { Code, ConnectError } from "@connectrpc/connect";
import { Event } from "../../gen/armada/event_service_pb.js";
import { Submit } from "../../gen/armada/submit_pb.js";
import type { Muster } from "./muster.js";

const INFORMATIONAL = ["utilisation", "ingressInfo"];

/** A pod spec in protobuf form that runs a shell script. */
export function podSpec(script: string, container = {}, pod = {}) {
  const resources = { requests: { cpu: { string: "100m" } } };
  const containers = [{ name: "main", command: ["sh", "-c", script], resources, ...container }];
  return { containers, terminationGracePeriodSeconds: 1n, ...pod };
}

/** No node has this label, so the job stays in its queue. */
export const waiting = () => ({ podSpec: podSpec("true"), requiredNodeLabels: { absent: "yes" } });

/** The code's name and the message of a call that must fail. */
export async function refusalOf(call: Promise<unknown>): Promise<string> {
  const error = await call.then(
    () => new ConnectError("the call succeeded"),
    (thrown) => ConnectError.from(thrown),
  );
  return `${Code[error.code]}: ${error.rawMessage}`;
}

/** A queue of its own, and the calls that use it. */
export async function newQueue(muster: Muster, settings = {}) {
  const [api, queue] = [muster.client(Submit), `queue-${randomUUID()}`];
  await api.createQueue({ name: queue, priorityFactor: 1, ...settings });

  /** The set's events, with their ids. With `until`, it watches up to the first that matches. */
  async function events(request = {}, until?: (event) => boolean) {
    const [seen, stop] = [[], new AbortController()];
    const wanted = { queue, id: "set", watch: until !== undefined, ...request };
    for await (const { id, message } of muster
      .client(Event)
      .getJobSetEvents(wanted, { signal: stop.signal })) {
      seen.push({ id, kind: message.events.case, ...message.events.value });
      if (until?.(seen.at(-1))) break;
    }
    stop.abort();
    return seen;
  }

  return {
    api,
    queue,
    events,
    async submit(jobRequestItems, jobSetId = "set") {
      const { jobResponseItems } = await api.submitJobs({ queue, jobSetId, jobRequestItems });
      return jobResponseItems.map(({ jobId }) => jobId);
    },
    /** The job's events up to its first of this kind, or its end. */
    async story(jobId: string, kind: string) {
      const last = [kind, "succeeded", "failed", "cancelled"];
      const seen = await events({}, (event) => event.jobId === jobId && last.includes(event.kind));
      return seen.filter(
        (event) => event.jobId === jobId && (event.kind === kind || !INFORMATIONAL.includes(event.kind)),
      );
    },
  };
}
