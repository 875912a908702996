import { equals } from "@bufbuild/protobuf";
import type { Hello, PodRef, PodReport } from "../../gen/muster/v1/agent_service_pb.js";
import { type NodeSpec, NodeSpecSchema } from "../../gen/muster/v1/capacity_pb.js";
import { Cause, type PodExit } from "../../gen/muster/v1/run_pb.js";
import { capacityEvent, checkNodes, recordHearings } from "../capacity/decide.js";
import { type Node, nodeKey } from "../capacity/state.js";
import { type Context, type Decision, type Draft, record } from "../decision.js";
import { jobEvent } from "../jobs/events.js";
import type { RunPod } from "../jobs/state.js";
import { writeOff } from "../jobs/steer-runs.js";
import { quoted, Refusal } from "../refusal.js";
import { checkClusterName, checkName } from "../text.js";
import { withBlame } from "./outages.js";
import { podsOn, takeAway } from "./silent-nodes.js";
import type { State } from "./state.js";

export type AgentIdentity = Pick<Hello, "cluster" | "agentId" | "incarnation">;

/** What the agent is to do with a pod that it reported. */
export type Verdict = "keep" | "forget" | "kill";

const MAX_TAIL_LENGTH = 2_048;
const MAX_MESSAGE_LENGTH = 2_048;

/** Less than this is the ordinary delay of a report. */
const MIN_LATE_MS = 1_000;

/**
 * How long ago the pod ended. The report may itself have been held up, which the run's length then shows: the
 * pod's start was recorded no earlier than it happened.
 */
function lateness({ lateMs, ranMs }: PodExit, pod: RunPod, nowMs: number): Pick<PodExit, "lateMs" | "ranMs"> {
  const heldMs = nowMs - pod.startMs;
  const overMs = pod.phase === "started" && ranMs > 0 ? heldMs - ranMs : 0;
  const late = Math.round(Math.min(heldMs, Math.max(lateMs, overMs)));
  if (!(late >= MIN_LATE_MS)) return { lateMs: 0, ranMs: 0 };
  return { lateMs: late, ranMs: ranMs > 0 ? Math.round(Math.min(ranMs, heldMs - late)) : 0 };
}

function bounded(exit: PodExit, pod: RunPod, nowMs: number): PodExit {
  const { message, outputTail } = exit;
  return {
    ...exit,
    ...lateness(exit, pod, nowMs),
    unconfirmed: false,
    message: message.slice(0, MAX_MESSAGE_LENGTH),
    outputTail: outputTail.slice(-MAX_TAIL_LENGTH),
  };
}

/** The pod, if it belongs to its job's present run, is on the agent's node and has not exited. */
function livePod({ jobs }: State, agent: AgentIdentity, ref: PodRef): RunPod | undefined {
  const run = jobs.byId.get(ref.jobId)?.run;
  const pod = run?.id === ref.runId ? run.pods[ref.pod] : undefined;
  const isOwn = pod?.node.agent.id === agent.agentId && pod.node.cluster === agent.cluster;
  return isOwn && pod.phase !== "exited" ? pod : undefined;
}

export function reportPod(
  state: State,
  agent: AgentIdentity,
  { ref, start, exit }: PodReport,
  nowMs = 0,
): Decision<Verdict> {
  const live = ref && livePod(state, agent, ref);
  if (!live) return { events: [], result: exit ? "forget" : "kill" };
  const { jobId, runId, pod } = ref;
  const events: Draft[] = [];
  if (live.phase === "leased") events.push(jobEvent(jobId, { case: "podAccepted", value: { runId, pod } }));
  if (start && live.phase !== "started") {
    events.push(jobEvent(jobId, { case: "podStarted", value: { runId, pod, start } }));
  }
  if (exit)
    events.push(
      jobEvent(jobId, {
        case: "podExited",
        value: { runId, pod, exit: bounded(withBlame(live, exit), live, nowMs) },
      }),
    );
  return { events, result: exit ? "forget" : "keep" };
}

function takeOver(state: State, node: Node, { machineId, bootId }: NodeSpec): Draft[] {
  const which = `node ${quoted(node.name)} of cluster ${quoted(node.cluster)}`;
  if (node.agent.heard)
    throw new Refusal("already-exists", `another agent is serving ${which}; choose another name`);
  const { spec } = node;
  if (machineId && machineId === spec.machineId && bootId && spec.bootId && bootId !== spec.bootId)
    return takeAway(state, node, "its machine has restarted");
  if (node.allocations.size > 0) {
    throw new Refusal(
      "unavailable",
      `another agent had runs on ${which}, which may still be alive; start that agent again from its directory, ` +
        `or, once they are gone, run "muster node remove ${node.name}"`,
    );
  }
  return takeAway(state, node, "another agent took its name");
}

export function reportNodes(
  state: State,
  identity: AgentIdentity,
  specs: readonly NodeSpec[],
): Decision<void> {
  checkNodes(specs);
  const { cluster, agentId, incarnation } = identity;
  const agent = state.capacity.agents.get(agentId);
  const names = new Set(specs.map(({ name }) => name));
  const gone = [...(agent?.nodes ?? [])].filter((node) => node.cluster !== cluster || !names.has(node.name));
  const reported = specs.flatMap((spec) => {
    const known = state.capacity.nodes.get(nodeKey({ cluster, name: spec.name }));
    const isOwn = known !== undefined && known.agent === agent;
    if (isOwn && agent.incarnation === incarnation && equals(NodeSpecSchema, known.spec, spec)) return [];
    const event = capacityEvent({
      case: "nodeReported",
      value: { cluster, node: spec, agentId, incarnation },
    });
    return known && !isOwn ? [...takeOver(state, known, spec), event] : [event];
  });
  return record([...gone.flatMap((node) => takeAway(state, node, "its agent took it away")), ...reported]);
}

export function copiedDirectory(original: string): Refusal {
  return new Refusal(
    "already-exists",
    `its directory is a copy, as from a machine image, of that of ${original}; start it with an empty --dir`,
  );
}

/** The first half of a hello: the pods that the agent had and no longer has are lost. */
export function reportMissingPods(state: State, context: Context, hello: Hello): Decision<void> {
  checkClusterName(hello.cluster, "cluster");
  checkName(hello.agentId, "agentId");
  const { role, cluster } = context.caller;
  const nodes = [...(state.capacity.agents.get(hello.agentId)?.nodes ?? [])];
  const foreign = [hello, ...nodes].find((each) => each.cluster !== cluster);
  if (role !== "admin" && foreign) {
    throw new Refusal(
      "denied",
      `this token acts only for cluster ${quoted(cluster ?? "")}, and not for ${quoted(foreign.cluster)}`,
    );
  }
  for (const { name, spec, allocations } of nodes) {
    const isElsewhere = ({ machineId, bootId }: NodeSpec): boolean =>
      Boolean(machineId && spec.machineId) && machineId !== spec.machineId && bootId !== spec.bootId;
    if (allocations.size > 0 && hello.nodes.some(isElsewhere))
      throw copiedDirectory(`the agent of node ${quoted(name)}, which has runs on another machine`);
  }
  const present = new Set(hello.pods.map(({ ref }) => `${ref?.runId}/${ref?.pod}`));
  const lost = nodes.flatMap((node) =>
    podsOn(state, node).flatMap(({ job, pod }) => {
      if (job.run?.pods[pod]?.phase === "leased" || present.has(`${job.run?.id}/${pod}`)) return [];
      const message = `the agent of node ${node.name} came back without the pod`;
      return writeOff(job, pod, { cause: Cause.LOST, message });
    }),
  );
  return record(lost);
}

export function markHeard({ capacity }: State, { nowMs }: Context, agentId: string): Decision<void> {
  return record(recordHearings(capacity, [{ agentId, heard: true, lastHeardMs: nowMs }]));
}
