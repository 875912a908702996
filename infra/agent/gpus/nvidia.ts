import { GPU } from "../../../domain/capacity/resources.js";
import { eccFault, type Found, type Ran, type Reading, type Tool, type Vendor } from "./tool.js";

const MIB = 2 ** 20;
/** The name is last, since it may have a comma. */
const QUERY = [
  "--query-gpu=index,uuid,memory.total,memory.used,utilization.gpu,ecc.errors.uncorrected.volatile.total,name",
  "--format=csv,noheader,nounits",
];
/** What stands in a field of a card that is there but dead. "[N/A]" and "[Not Supported]" are no fault. */
const DEAD = /\[(GPU is lost|GPU requires reset|Unknown Error)\]/;

const numberIn = (field = ""): number | undefined => (/^\d+$/.test(field) ? Number(field) : undefined);

function rowsIn({ stdout }: Ran): { found: Found; reading: Reading }[] {
  return stdout.split("\n").flatMap((line) => {
    const [index = "", id = "", total, used, busy, ecc, ...name] = line.trim().split(/, */);
    if (numberIn(index) === undefined || !id.startsWith("GPU-")) return [];
    const [usedMib, percent] = [numberIn(used), numberIn(busy)];
    const memoryBytes = BigInt((numberIn(total) ?? 0) * MIB);
    const dead = DEAD.exec(line)?.[1];
    return {
      found: { id, index, name: index, card: id, model: name.join(", "), memoryBytes, resource: GPU },
      reading: {
        load: percent && percent / 100,
        usedBytes: usedMib && usedMib * MIB,
        fault: dead ? `nvidia-smi says: ${dead}` : eccFault(numberIn(ecc)),
      },
    };
  });
}

/** A card that was lost before the agent started has no UUID to show, and goes by its address on the bus. */
function lostIn({ output }: Ran): Found[] {
  return [...output.matchAll(/device handle for GPU ?(?:(\d+): )?(\w+:\w+:\w+\.\d)/g)].map(
    ([, number, id = ""]) => ({
      id,
      card: id,
      name: id,
      index: number ?? id,
      model: "",
      memoryBytes: 0n,
      resource: GPU,
    }),
  );
}

/** From `nvidia-smi -L`, which lists a card's MIG instances under it. Resources are named as in Kubernetes. */
function instancesOf(card: Found, listing: string): Found[] {
  const section = listing.split(/^(?=GPU \d)/m).find((text) => text.includes(card.id)) ?? "";
  return [...section.matchAll(/^\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: ([^)]+)\)/gm)].map(
    ([, profile = "", number, id = ""]) => ({
      ...card,
      id,
      name: id,
      index: `${card.index}:${number}`,
      model: `${card.model} MIG ${profile}`,
      memoryBytes: BigInt(/(\d+)gb/.exec(profile)?.[1] ?? 0) * 10n ** 9n,
      resource: `nvidia.com/mig-${profile.replace(/[^\w.-]/g, ".")}`,
    }),
  );
}

/** From `nvidia-smi -q`. A card's minor number is often not its index. */
function fileOf({ id }: Found, report: string): string | undefined {
  const section = report.split(/^(?=GPU \w+:)/m).find((text) => text.includes(id)) ?? "";
  const minor = /^\s*Minor Number\s*: (\d+)/m.exec(section)?.[1];
  return minor && `nvidia${minor}`;
}

export function nvidia(smi: Tool): Vendor {
  return {
    async list() {
      const ran = await smi.run(...QUERY);
      if (ran.isMissing) return undefined;
      const cards = rowsIn(ran).map(({ found }) => found);
      if (cards.length === 0) throw new Error(ran.failure || "nvidia-smi lists no GPU");
      const [listing, report] = [await smi.run("-L"), await smi.run("-q")];
      if (listing.isHung || report.isHung) throw new Error(listing.failure || report.failure);
      const usable = cards.flatMap((bare) => {
        const card = { ...bare, file: fileOf(bare, report.stdout) };
        const instances = instancesOf(card, listing.stdout);
        return instances.length > 0 ? instances : card;
      });
      return [...usable, ...lostIn(ran)];
    },

    async read(cards) {
      const ran = await smi.run(...QUERY);
      const rows = rowsIn(ran);
      // With some drivers, one lost card fails the whole query. The others still answer when they are named.
      const isOneLost = !ran.isHung && /Unable to determine the device handle|GPU is lost/.test(ran.output);
      for (const { card } of isOneLost ? cards : []) {
        if (!rows.some(({ found }) => found.id === card))
          rows.push(...rowsIn(await smi.run("-i", card, ...QUERY)));
      }
      if (rows.length === 0 && ran.failure) throw new Error(ran.failure);
      return new Map(rows.map(({ found, reading }) => [found.id, reading]));
    },
  };
}
