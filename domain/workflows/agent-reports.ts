import { equals } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Hello, PodRef, PodReport } from "../../gen/muster/v1/agent_service_pb.js";
import { type NodeSpec, NodeSpecSchema } from "../../gen/muster/v1/capacity_pb.js";
import { Cause, type PodExit } from "../../gen/muster/v1/run_pb.js";
import { capacityEvent, checkNodes, recordHearings } from "../capacity/decide.js";
import { type Node, nodeKey } from "../capacity/state.js";
import { type Context, type Decision, type Draft, record } from "../decision.js";
import { jobEvent } from "../jobs/events.js";
import type { RunPod } from "../jobs/state.js";
import { quoted, Refusal } from "../refusal.js";
import { checkClusterName, checkName } from "../text.js";
import type { State } from "./state.js";

export type AgentIdentity = Pick<Hello, "cluster" | "agentId" | "incarnation">;

/** What the agent is to do with a pod that it reported. */
export type Verdict = "keep" | "forget" | "kill";

const MAX_TAIL_LENGTH = 2_048;
const MAX_MESSAGE_LENGTH = 2_048;

function bounded(exit: PodExit): PodExit {
  const { message, outputTail } = exit;
  return {
    ...exit,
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
): Decision<Verdict> {
  const live = ref && livePod(state, agent, ref);
  if (!live) return { events: [], result: exit ? "forget" : "kill" };
  const { jobId, runId, pod } = ref;
  const events: Draft[] = [];
  if (live.phase === "leased") events.push(jobEvent(jobId, { case: "podAccepted", value: { runId, pod } }));
  if (start && live.phase !== "started") {
    events.push(jobEvent(jobId, { case: "podStarted", value: { runId, pod, start } }));
  }
  if (exit) events.push(jobEvent(jobId, { case: "podExited", value: { runId, pod, exit: bounded(exit) } }));
  return { events, result: exit ? "forget" : "keep" };
}

function writeOff({ jobs }: State, jobId: string, pod: number, cause: Cause, message: string): Draft {
  const runId = jobs.byId.get(jobId)?.run?.id;
  return jobEvent(jobId, { case: "podExited", value: { runId, pod, exit: { cause, message } } });
}

/** `lastHeardMs` is given for a node that was lost, as opposed to taken away. */
function removeNode(state: State, node: Node, reason: string, lastHeardMs?: number): Draft[] {
  const lost = lastHeardMs !== undefined;
  const message = `node ${node.name} ${lost ? "was lost" : "left"}: ${reason}`;
  const cause = lost ? Cause.LOST : Cause.EVICTED;
  const value = { node: { cluster: node.cluster, name: node.name }, lost, reason };
  return [
    ...[...node.allocations].map(({ jobId, pod }) => writeOff(state, jobId, pod, cause, message)),
    capacityEvent({
      case: "nodeRemoved",
      value: lost ? { ...value, lastHeardTime: timestampFromMs(lastHeardMs) } : value,
    }),
  ];
}

function takeOver(state: State, node: Node): Draft[] {
  const which = `node ${quoted(node.name)} of cluster ${quoted(node.cluster)}`;
  if (node.agent.heard)
    throw new Refusal("already-exists", `another agent is serving ${which}; choose another name`);
  if (node.allocations.size > 0) {
    throw new Refusal(
      "unavailable",
      `another agent still has a lease on runs on ${which}; waiting for it to expire`,
    );
  }
  return removeNode(state, node, "another agent took its name");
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
    return known && !isOwn ? [...takeOver(state, known), event] : [event];
  });
  return record([...gone.flatMap((node) => removeNode(state, node, "its agent took it away")), ...reported]);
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
  const present = new Set(hello.pods.map(({ ref }) => `${ref?.runId}/${ref?.pod}`));
  const lost = nodes.flatMap((node) =>
    [...node.allocations].flatMap(({ jobId, pod }) => {
      const run = state.jobs.byId.get(jobId)?.run;
      if (run?.pods[pod]?.phase === "leased" || present.has(`${run?.id}/${pod}`)) return [];
      return writeOff(
        state,
        jobId,
        pod,
        Cause.LOST,
        `the agent of node ${node.name} came back without the pod`,
      );
    }),
  );
  return record(lost);
}

export function markHeard({ capacity }: State, { nowMs }: Context, agentId: string): Decision<void> {
  return record(recordHearings(capacity, [{ agentId, heard: true, lastHeardMs: nowMs }]));
}

export function expireLease(
  state: State,
  { nowMs }: Context,
  agentId: string,
  lastHeardMs: number,
): Decision<void> {
  const reason = `its agent was not heard for ${Math.round((nowMs - lastHeardMs) / 1000)} s`;
  const nodes = [...(state.capacity.agents.get(agentId)?.nodes ?? [])];
  return record(nodes.flatMap((node) => removeNode(state, node, reason, lastHeardMs)));
}
