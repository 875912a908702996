import { AMD_GPU } from "../../../domain/capacity/resources.js";
import { briefly, eccFault, type Found, type Ran, type Tool, type Vendor } from "./tool.js";

/** amd-smi's "MB". */
const MIB = 2 ** 20;

/** "N/A" stands for a value that the card does not give. */
type Amount = { readonly value?: unknown } | number | string | undefined;

interface Entry {
  readonly gpu: number;
  readonly uuid?: string;
  readonly hip_uuid?: string;
  readonly hip_id?: number;
  readonly render?: string;
  readonly asic?: { readonly market_name?: string };
  readonly vram?: { readonly size?: Amount };
  readonly usage?: { readonly gfx_activity?: Amount };
  readonly mem_usage?: { readonly used_vram?: Amount };
  readonly ecc?: { readonly total_uncorrectable_count?: Amount };
}

function numberIn(amount: Amount): number | undefined {
  const value = typeof amount === "object" ? amount?.value : amount;
  return typeof value === "number" ? value : undefined;
}

/** Newer releases wrap some lists in `gpu_data`, and a warning may come before the JSON. */
function entriesIn({ stdout, failure, output }: Ran): Entry[] {
  if (failure) throw new Error(failure);
  try {
    const parsed = JSON.parse(stdout.slice(stdout.search(/^[[{]/m)));
    return [...(parsed.gpu_data ?? parsed)];
  } catch {
    throw new Error(`amd-smi printed no list of GPUs: ${briefly(output)}`);
  }
}

/** The partitions of one card may share its UUID, and are then known by number. */
function identify(entries: readonly Entry[]): Pick<Found, "id" | "card" | "name" | "index" | "file">[] {
  return entries.map(({ gpu, uuid, hip_uuid: own = "", hip_id: ordinal = gpu, render = "" }) => {
    const isUnique = own.startsWith("GPU-") && entries.filter((each) => each.hip_uuid === own).length === 1;
    const id = isUnique ? own : `${uuid}/${gpu}`;
    const file = isUnique && /^renderD\d+$/.test(render) ? `dri/${render}` : undefined;
    return { id, card: id, name: isUnique ? own : String(ordinal), index: String(gpu), file };
  });
}

const entryOf = (entries: readonly Entry[], index: string): Entry | undefined =>
  entries.find(({ gpu }) => String(gpu) === index);

export function amd(smi: Tool): Vendor {
  return {
    async list() {
      const ran = await smi.run("list", "-e", "--json");
      if (ran.isMissing) return undefined;
      const cards = identify(entriesIn(ran));
      const facts = entriesIn(await smi.run("static", "--asic", "--vram", "--json"));
      return cards.map((card) => {
        const { asic, vram } = entryOf(facts, card.index) ?? {};
        const memoryBytes = BigInt(Math.round((numberIn(vram?.size) ?? 0) * MIB));
        return { ...card, model: asic?.market_name ?? "", memoryBytes, resource: AMD_GPU };
      });
    },

    async read(cards) {
      const metrics = entriesIn(await smi.run("metric", "--usage", "--mem-usage", "--ecc", "--json"));
      // Metrics go by number, and the numbers close up over a card that is lost.
      const isWhole = metrics.length === cards.length;
      const present = isWhole ? cards : identify(entriesIn(await smi.run("list", "-e", "--json")));
      return new Map(
        present.flatMap(({ card, index }) => {
          const entry = entryOf(metrics, index);
          if (!entry) return [];
          const [percent, usedMib] = [
            numberIn(entry.usage?.gfx_activity),
            numberIn(entry.mem_usage?.used_vram),
          ];
          const fault = eccFault(numberIn(entry.ecc?.total_uncorrectable_count));
          return [[card, { load: percent && percent / 100, usedBytes: usedMib && usedMib * MIB, fault }]];
        }),
      );
    },
  };
}
