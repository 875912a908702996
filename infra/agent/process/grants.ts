// What each pod gets of the node's GPUs and CPUs.
import { deviceText, findDevice } from "../../../domain/capacity/devices.js";
import { CPU, GPU } from "../../../domain/capacity/resources.js";
import type { Assignment, PodUse } from "../../../gen/muster/v1/agent_service_pb.js";
import { Cause, type PodExit } from "../../../gen/muster/v1/run_pb.js";
import type { Gpus } from "../gpus/gpus.js";
import type { Found } from "../gpus/tool.js";
import type { Fences, Pinning } from "./fence.js";
import type { Grant } from "./launcher.js";
import type { LivePod } from "./live-pod.js";
import { requestOf } from "./requests.js";

/** The pod cannot have the devices that it was assigned. The node's others work on. */
export class DeviceFault extends Error {}

export class Grants {
  constructor(
    private readonly gpus: Gpus,
    private readonly fences: Fences,
    private readonly pods: ReadonlyMap<string, LivePod>,
  ) {}

  /** A pod of 0.1.0 has only the names in its environment. */
  devicesOf({ record }: LivePod): Found[] {
    const names = record?.deviceIds ?? record?.start.gpus ?? [];
    return names.flatMap((name) => findDevice(this.gpus.offered, name) ?? []);
  }

  /** Gives the pod's devices, or else a pod that is being killed and has some of them. */
  claim({ devices: ids, pod }: Assignment): Found[] | LivePod {
    const wanted = ids.length || Math.ceil(Number(requestOf(pod, GPU)) / 1000);
    if (wanted === 0) return [];
    // The server names no devices for a run that 0.1.0 placed.
    const candidates = this.gpus.offered.filter(({ id, resource }) =>
      ids.length > 0 ? ids.includes(id) : resource === GPU,
    );
    const holders = [...this.pods.values()].filter((each) =>
      this.devicesOf(each).some((device) => candidates.includes(device)),
    );
    const taken = holders.flatMap((holder) => this.devicesOf(holder));
    const free = candidates.filter((device) => !taken.includes(device) && !this.gpus.faultOf(device));
    if (free.length >= wanted) return free.slice(0, wanted);
    const dying = holders.find(({ isDoomed }) => isDoomed);
    if (dying) return dying;
    if (ids.length === 0) throw new Error(`it needs ${wanted} GPUs, and the node has ${free.length} free`);
    const busy = candidates.find((device) => taken.includes(device));
    const otherwise = busy ? `${deviceText(busy)} is still in use` : "the node no longer has its GPUs";
    throw new DeviceFault(this.gpus.troubleWith(candidates) || otherwise);
  }

  /** A pod that runs as root could leave its CPUs, so it is not held to them. */
  grant({ pod, holds }: Assignment, devices: readonly Found[], uid: number): Grant {
    const files = this.fences.filesBeyond(devices, this.gpus.found);
    const { names, env } = this.gpus.environmentFor(devices, files.length > 0);
    const cpus = Number(requestOf({ requests: holds }, CPU) || requestOf(pod, CPU)) / 1000;
    const others = (): Pinning[] => [...this.pods.values()].flatMap(({ record }) => record?.pinning ?? []);
    const pinning = uid === 0 ? undefined : this.fences.pin(cpus, others);
    const fenceIn = (cgroup: string | undefined): string[] => this.fences.wordsFor(files, pinning, cgroup);
    return { gpus: names, deviceIds: devices.map(({ id }) => id), env, pinning, fenceIn };
  }

  /** A failure on a device that a probe then finds faulty is not the job's. */
  async withBlame(pod: LivePod, exit: PodExit): Promise<PodExit> {
    const trouble = await this.gpus.examine(this.devicesOf(pod));
    return trouble ? { ...exit, cause: Cause.NODE_FAULT, message: `${exit.message}, and ${trouble}` } : exit;
  }

  /** A card's readings say nothing about one of its MIG instances. */
  sample(): PodUse[] {
    return [...this.pods.values()].flatMap((pod) => {
      if (pod.phase !== "started") return [];
      const devices = this.devicesOf(pod);
      const readings = devices.map((each) => (each.id === each.card ? this.gpus.readingOf(each) : undefined));
      const use = pod.use.sample(pod.ref, pod.usedBytes, readings);
      for (const [at, { index }] of devices.entries()) {
        const load = readings[at]?.load;
        if (load !== undefined) use.gpuLoads[index] = load;
      }
      return use;
    });
  }
}
