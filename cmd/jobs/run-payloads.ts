import { SECRET_PREFIX, SECRET_RANDOM_BYTES } from "../../domain/access/secret.js";
import { CHUNK_BYTES } from "../../domain/jobs/payloads.js";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { environmentPayload, type NewPayload, newPayload, sendPayload } from "../../infra/client/payloads.js";
import { bytesText } from "../../infra/support/words.js";
import { note } from "../support/output/print.js";

/** Muster's credentials and settings, and what describes the caller's shell, machine or own job. */
const NOT_EXPORTED = /^(MUSTER_|(_|PWD|OLDPWD|SHLVL|HOSTNAME|CUDA_VISIBLE_DEVICES|NVIDIA_VISIBLE_DEVICES)$)/;
/** An image has its own directories and programs. */
const OF_THE_HOST = /^(PATH|LD_LIBRARY_PATH|PYTHONPATH|PYTHONHOME|HOME|SHELL|TMPDIR|VIRTUAL_ENV|CONDA_\w+)$/;
const TOKEN = new RegExp(`${SECRET_PREFIX}[0-9a-f]{${2 * SECRET_RANDOM_BYTES}}`);
const BAR_WIDTH = 24;

interface PayloadFlags {
  readonly env?: Record<string, string>;
  readonly export?: boolean;
  readonly sync?: boolean;
  readonly image?: string;
  readonly token?: string;
  readonly quiet?: boolean;
}

/** Also leaves out a token that is under another name. */
export function exportedFrom(env: NodeJS.ProcessEnv, { image, token }: PayloadFlags): Record<string, string> {
  const tokens = [token, env.MUSTER_TOKEN].map((each) => each?.trim() || undefined);
  const isExported = (name: string, value: string): boolean =>
    !NOT_EXPORTED.test(name) &&
    !(image && OF_THE_HOST.test(name)) &&
    !tokens.includes(value.trim()) &&
    !TOKEN.test(value);
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value = ""]) => (isExported(name, value) ? [[name, value]] : [])),
  );
}

export async function payloadsFor(flags: PayloadFlags): Promise<NewPayload[]> {
  const env = { ...(flags.export && exportedFrom(process.env, flags)), ...flags.env };
  const payloads = Object.keys(env).length > 0 ? [environmentPayload(env)] : [];
  if (!flags.sync) return payloads;
  // The archive library is slow to load.
  const { bundleOf } = await import("./sync.js");
  return [...payloads, newPayload(PayloadKind.DIRECTORY, await bundleOf(process.cwd()))];
}

function drawBar(sent: number, total: number): void {
  const bar = "#".repeat(Math.round((BAR_WIDTH * sent) / total)).padEnd(BAR_WIDTH, "-");
  process.stderr.write(`\rSending [${bar}] ${bytesText(sent)}B of ${bytesText(total)}B\x1b[K`);
}

export async function sendPayloads(
  connection: Connection,
  payloads: readonly NewPayload[],
  { quiet }: PayloadFlags,
): Promise<void> {
  for (const payload of payloads) {
    const total = payload.bytes.length;
    const shows = !quiet && total > CHUNK_BYTES;
    const draws = shows && process.stderr.isTTY;
    let wasSent = false;
    await sendPayload(connection, payload, (sent) => {
      wasSent = true;
      if (draws) drawBar(sent, total);
    }).finally(() => draws && process.stderr.write("\r\x1b[K"));
    if (shows) note(wasSent ? `Sent ${bytesText(total)}B.` : "The server already has this directory.");
  }
}
