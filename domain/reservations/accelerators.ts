import { invalid, quoted } from "../refusal.js";

export type TpuFamily = "v2" | "v3" | "v4" | "v5p" | "v5litepod" | "v6e";

export interface TpuType {
  readonly name: string;
  readonly family: TpuFamily;
  readonly chips: number;
  readonly hosts: number;
}

const MAX_CHIPS = 16_384;
const CHIPS_PER_HOST = 4;
const TPU_NAME = /^(v2|v3|v4|v5p|v5litepod|v6e)-([1-9]\d*)$/;

/** The names of these count chips, and up to 8 are on one host. The others count cores, two to a chip. */
function countsChips(family: TpuFamily): boolean {
  return family === "v5litepod" || family === "v6e";
}

/** Undefined if no slice has that many chips. */
export function tpuTypeWith(family: TpuFamily, chips: number): TpuType | undefined {
  const isOneHost = countsChips(family) && [1, 4, 8].includes(chips);
  if (!isOneHost && !(chips > 0 && chips <= MAX_CHIPS && chips % CHIPS_PER_HOST === 0)) return undefined;
  const name = `${family}-${countsChips(family) ? chips : chips * 2}`;
  return { name, family, chips, hosts: isOneHost ? 1 : chips / CHIPS_PER_HOST };
}

export function tpuTypeNamed(name: string): TpuType | undefined {
  const match = TPU_NAME.exec(name);
  if (!match) return undefined;
  const [family, size] = [match[1] as TpuFamily, Number(match[2])];
  return tpuTypeWith(family, countsChips(family) ? size : size / 2);
}

const MOST_CHIPS_LISTED: Record<TpuFamily, number> = {
  v2: 256,
  v3: 1024,
  v4: 4096,
  v5p: 8960,
  v5litepod: 256,
  v6e: 256,
};
const CHIPS_PER_CUBE = 64;

/** Google's sizes double, except that large v4 and v5p slices are any number of cubes. */
function isListed({ family, chips }: TpuType): boolean {
  const isCubes = (family === "v4" || family === "v5p") && chips % CHIPS_PER_CUBE === 0;
  return chips <= MOST_CHIPS_LISTED[family] && (isCubes || Number.isInteger(Math.log2(chips)));
}

/** Refuses a type that Google does not list and that no agent has offered, since it would be waited for in vain. */
export function requireKnownType(name: string, offered: ReadonlySet<string>): void {
  const type = tpuTypeNamed(name);
  if (offered.has(name) || (type && isListed(type))) return;
  const known = [...offered].sort().join(", ") || "nothing";
  throw invalid(
    "spec.accelerator",
    `${quoted(name)} is not a type of TPU, and no agent has offered it (offered: ${known})`,
  );
}

/** How many hosts make a whole slice. */
export function hostsPerSlice(accelerator: string): number {
  return tpuTypeNamed(accelerator)?.hosts ?? 1;
}
