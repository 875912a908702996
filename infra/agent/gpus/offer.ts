// Which of the machine's devices the node offers.
import { MAX_DEVICES } from "../../../domain/capacity/devices.js";
import { GPU, parseResources } from "../../../domain/capacity/resources.js";
import { quoted } from "../../../domain/refusal.js";
import type { Found } from "./tool.js";

export interface Wishes {
  readonly resources?: Readonly<Record<string, string>> | undefined;
  /** Indexes or UUIDs. */
  readonly ignoreGpu?: readonly string[] | undefined;
}

/** A device that no tool describes, so it is neither probed nor fenced. */
function plain(name: string): Found {
  return { id: name, index: name, name, card: "", model: "", memoryBytes: 0n, resource: GPU };
}

/** The agent's own CUDA_VISIBLE_DEVICES, if it is held to one. */
export function inheritedGpus(env: NodeJS.ProcessEnv): string[] | undefined {
  const inherited = env.CUDA_VISIBLE_DEVICES ?? (env.SLURM_JOB_ID ? "" : undefined);
  const listed = inherited?.split(",").map((id) => id.trim());
  // CUDA reads the list up to its first invalid entry, such as -1 or Slurm's NoDevFiles.
  const invalid = listed?.findIndex((id) => !/^(\d+|(GPU|MIG)-.+)$/.test(id)) ?? -1;
  return listed && [...new Set(invalid < 0 ? listed : listed.slice(0, invalid))];
}

function inherit(found: readonly Found[], names: readonly string[], env: NodeJS.ProcessEnv): Found[] {
  // nvidia-smi counts by bus, and CUDA by speed unless it is told otherwise.
  const isSameOrder =
    env.CUDA_DEVICE_ORDER === "PCI_BUS_ID" || new Set(found.map(({ model }) => model)).size < 2;
  return names.map((name) => {
    const device = found.find(({ id, index }) =>
      /^\d/.test(name) ? isSameOrder && index === name : id.startsWith(name),
    );
    return device
      ? { ...device, name, index: name, resource: device.id.startsWith("MIG-") ? GPU : device.resource }
      : plain(name);
  });
}

const isNamed = ({ id, card, index }: Found, name: string): boolean =>
  [id, card, index, index.split(":")[0]].includes(name);

function countOf(resources: Wishes["resources"], resource: string): number | undefined {
  const quantity = resources?.[resource];
  if (quantity === undefined) return undefined;
  const count = Number(parseResources({ [resource]: quantity }, "resources").get(resource) ?? 0n) / 1000;
  if (Number.isInteger(count) && count <= MAX_DEVICES) return count;
  throw new Error(`${resource} must be a whole number up to ${MAX_DEVICES}, not ${count}`);
}

/** `found` is undefined where no tool is installed. */
export function offerOf(
  found: readonly Found[] | undefined,
  wishes: Wishes,
  env: NodeJS.ProcessEnv,
): Found[] {
  const { resources, ignoreGpu = [] } = wishes;
  const names = inheritedGpus(env);
  const pretended = Array.from({ length: countOf(resources, GPU) ?? 0 }, (_, index) => plain(String(index)));
  const visible = names ? inherit(found ?? [], names, env) : (found ?? pretended);
  const usable = visible.filter(
    (device) => !/\bDGX Display\b/.test(device.model) && !ignoreGpu.some((name) => isNamed(device, name)),
  );
  return [...new Set(usable.map(({ resource }) => resource))].flatMap((resource) =>
    usable.filter((device) => device.resource === resource).slice(0, countOf(resources, resource)),
  );
}

/** Throws if the flags speak of devices that the machine lacks. */
export function checkWishes(found: readonly Found[], offered: readonly Found[], wishes: Wishes): void {
  const stranger = wishes.ignoreGpu?.find((name) => !found.some((device) => isNamed(device, name)));
  if (stranger !== undefined) throw new Error(`--ignore-gpu: this machine has no GPU ${quoted(stranger)}`);
  for (const resource of new Set([GPU, ...found.map((device) => device.resource)])) {
    const count = countOf(wishes.resources, resource) ?? 0;
    const seen = offered.filter((device) => device.resource === resource).length;
    if (count > seen) throw new Error(`${resource} is set to ${count}, but this agent can see only ${seen}`);
  }
}
