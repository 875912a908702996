import type { Device } from "../../../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeState } from "../../../../gen/muster/v1/node_service_pb.js";
import type { RunningPod } from "../../../../gen/muster/v1/usage_service_pb.js";
import { loadText } from "../../../client/wording/efficiency.js";
import { nameText } from "../../../client/wording/jobs.js";
import { stateOf, troubleOf } from "../../../client/wording/nodes.js";
import { hrefTo } from "../route.js";
import type { Tone } from "./basics.js";

export interface Gpu {
  readonly device: Device;
  readonly holder: RunningPod | undefined;
  /** From 0 to 1, if it is held and has been sampled. */
  readonly load: number | undefined;
  /** Why it is out of service, or "". */
  readonly trouble: string;
  readonly tone: Tone;
  readonly text: string;
}

function standingOf(node: Node, { holder, trouble, load }: Omit<Gpu, "tone" | "text">): [Tone, string] {
  if (trouble) return ["bad", "out of service"];
  if (!holder) return stateOf(node) === "ready" ? ["good", "free"] : ["idle", "not offered"];
  if (node.state !== NodeState.READY) return ["warn", "out of contact"];
  return load === 0 ? ["warn", "held and idle"] : ["busy", "held"];
}

/** `pods` are those on the node. */
export function gpusOf(node: Node, pods: readonly RunningPod[]): Gpu[] {
  return (node.spec?.devices ?? []).map((device) => {
    const holder = pods.find(({ gpus }) => gpus.includes(device.index));
    const gpu = {
      device,
      holder,
      load: holder?.use?.gpuLoads[device.index],
      trouble: troubleOf(node, device),
    };
    const [tone, text] = standingOf(node, gpu);
    return { ...gpu, tone, text };
  });
}

function GpuCell({ gpu: { device, holder, load, trouble, tone, text } }: { gpu: Gpu }) {
  const whose =
    holder &&
    (holder.jobId ? `job ${holder.number} ${nameText(holder)} of ${holder.owner}` : "another's job");
  const facts = [trouble || text, whose, load !== undefined && `load ${loadText(load)}`];
  const title = `GPU ${device.index}: ${facts.filter(Boolean).join(", ")}`;
  const href = holder?.jobId ? hrefTo("jobs", holder.jobId) : undefined;
  return (
    <li class={`gpu ${tone}`} title={title} aria-label={title}>
      <a href={href}>
        <small>
          {device.index} <span>{load !== undefined && loadText(load)}</span>
        </small>
        <strong>{holder ? holder.owner || "held" : trouble ? "out" : tone === "good" ? "free" : "–"}</strong>
        <i style={{ width: `${100 * (load ?? 0)}%` }} />
      </a>
    </li>
  );
}

export function GpuRow({ gpus }: { gpus: readonly Gpu[] }) {
  if (gpus.length === 0) return null;
  return (
    <ul class="gpus">
      {gpus.map((gpu) => (
        <GpuCell key={gpu.device.id} gpu={gpu} />
      ))}
    </ul>
  );
}
