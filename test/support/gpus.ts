// Stand-ins for nvidia-smi and amd-smi. They print the forms of the real tools, and refuse any other arguments.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const uuidOf = (index: number) => `GPU-0000000${index}-7a1c-42de-9b0e-5c1d2e3f4a5b`;

const QUERY =
  "--query-gpu=index,uuid,memory.total,memory.used,utilization.gpu,ecc.errors.uncorrected.volatile.total,name --format=csv,noheader,nounits";

/** `answers` has the shell commands for each list of arguments. */
function install(dir: string, tool: string, answers: Record<string, string>) {
  const cases = Object.entries(answers).map(
    ([args, answer]) => `${args === "*" ? args : `"${args}"`}) ${answer}\n;;`,
  );
  const script = `#!/bin/sh\nPATH=/usr/bin:/bin\ncase "$*" in\n${cases.join("\n")}\n*) echo "bad arguments: $*"; exit 2;;\nesac\n`;
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, "next"), script, { mode: 0o755 });
  renameSync(join(dir, "next"), join(dir, tool));
}

const print = (...lines: string[]) => `echo '${lines.join("\n")}'`;

export function breakTool(dir: string, tool: string, commands: string) {
  install(dir, tool, { "*": commands });
}

export interface Card {
  name?: string;
  load?: number | string;
  usedMib?: number;
  ecc?: number | string;
  mig?: string[];
  lost?: boolean;
}

/** Minor numbers run against the indexes, as they may on a real machine. A lost card fails the whole query. */
export function standInNvidia(dir: string, cards: Card[]) {
  const all = cards.map(
    ({ name = "NVIDIA A100-SXM4-80GB", load = 0, usedMib = 0, ecc = 0, mig = [], lost }, index) => ({
      lost,
      uuid: uuidOf(index),
      row: `${index}, ${uuidOf(index)}, 81920, ${usedMib}, ${load}, ${ecc}, ${name}`,
      listing: [
        `GPU ${index}: ${name} (UUID: ${uuidOf(index)})`,
        ...mig.map((profile, at) => `  MIG ${profile}     Device  ${at}: (UUID: MIG-${index}${at}c0ffee)`),
      ],
      report: [
        `GPU 00000000:0${index}:00.0`,
        `    Product Name                          : ${name}`,
        `    GPU UUID                              : ${uuidOf(index)}`,
        `    Minor Number                          : ${cards.length - 1 - index}`,
      ],
    }),
  );
  const gone = `${print("Unable to determine the device handle for GPU0000:01:00.0: Unknown Error")}; exit 255`;
  install(dir, "nvidia-smi", {
    [QUERY]: all.some(({ lost }) => lost) ? gone : print(...all.map(({ row }) => row)),
    ...Object.fromEntries(
      all.map(({ uuid, lost, row }) => [`-i ${uuid} ${QUERY}`, lost ? gone : print(row)]),
    ),
    "": print("NVIDIA-SMI"),
    // As 0.1.0 asks.
    "--query-gpu=index,name --format=csv,noheader": print(
      ...cards.map((_, index) => `${index}, NVIDIA A100`),
    ),
    "-L": print(...all.flatMap(({ listing }) => listing)),
    "-q": print("==============NVSMI LOG==============", "", ...all.flatMap(({ report }) => report)),
  });
}

/** The cards after a lost one are numbered anew. */
export function standInAmd(dir: string, cards: Card[]) {
  const present = cards.map((card, at) => ({ ...card, at })).filter(({ lost }) => !lost);
  const each = (fields) => present.map((card, gpu) => ({ gpu, ...fields(card) }));
  const mb = (value) => ({ value, unit: "MB" });
  const list = each(({ at }) => ({
    bdf: `0000:0${at}:00.0`,
    uuid: `deff740f-0000-1000-8082-87300da37c7${at}`,
    render: `renderD${128 + at}`,
    hip_id: at,
    hip_uuid: `GPU-de8287300da37c7${at}`,
  }));
  const facts = each(() => ({ asic: { market_name: "AMD Instinct MI300X" }, vram: { size: mb(196_592) } }));
  const metrics = each(({ load = 0, usedMib = 0, ecc = 0 }) => ({
    usage: { gfx_activity: { value: load, unit: "%" } },
    mem_usage: { used_vram: mb(usedMib) },
    ecc: { total_correctable_count: 7, total_uncorrectable_count: ecc },
  }));
  install(dir, "amd-smi", {
    "list -e --json": print(JSON.stringify(list, null, 4)),
    "static --asic --vram --json": print(JSON.stringify(facts, null, 4)),
    "metric --usage --mem-usage --ecc --json": print(JSON.stringify({ gpu_data: metrics }, null, 4)),
  });
}
