import { setTimeout as sleep } from "node:timers/promises";
import { type RunningPod, TopResponseSchema, UsageService } from "../../gen/muster/v1/usage_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { amountIn, gpuText, loadText } from "../../infra/client/wording/efficiency.js";
import { durationText } from "../../infra/support/time.js";
import { bytesText } from "../../infra/support/words.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseName } from "../support/options/parsers.js";
import { show } from "../support/output/print.js";
import { table } from "../support/output/table.js";

const REFRESH_MS = 2_000;
const CLEAR_SCREEN = "\x1b[H\x1b[2J";

function topTable(pods: readonly RunningPod[]): string[] {
  return table(pods, {
    JOB: ({ number }) => number,
    NAME: ({ name }) => name,
    OWNER: ({ owner }) => owner,
    QUEUE: ({ queue }) => queue,
    NODE: ({ node }) => node?.name ?? "",
    CPU: ({ use, holds }) => `${use?.cpus?.toFixed(1) ?? "?"}/${amountIn(holds.cpu)}`,
    MEMORY: ({ use, holds }) =>
      `${use ? bytesText(Number(use.memoryBytes)) : "?"}/${bytesText(amountIn(holds.memory))}`,
    GPUS: ({ gpus }) => gpus.map(gpuText).join(),
    "GPU-LOAD": ({ use, gpus }) => (gpus.length > 0 ? loadText(use?.gpuLoad) : ""),
    "GPU-MEMORY": ({ use }) => (use?.gpuMemoryBytes ? bytesText(Number(use.gpuMemoryBytes)) : ""),
    IDLE: ({ use }) => (use?.idleSeconds ? `idle ${durationText(use.idleSeconds * 1000)}` : ""),
  });
}

export const command = clientCommand("top")
  .description(
    "Show what running jobs use, out of what they hold, with the longest idle GPUs first. " +
      "On a terminal it goes on until Ctrl-C.",
  )
  .option("-q, --queue <name>", "only this queue", parseName)
  .option("--owner <user>", "only this user's jobs", parseName)
  .option("--once", "print once, also on a terminal")
  .addHelpText("after", examples(["muster top", "muster top --once --queue vision"]))
  .action((options) =>
    withConnection(options, async (connection) => {
      const isLive = process.stdout.isTTY && !options.once && !options.json;
      for (const request = { queue: options.queue, owner: options.owner }; ; await sleep(REFRESH_MS)) {
        const top = await retrying(connection, () => connection.client(UsageService).top(request));
        if (isLive) process.stdout.write(CLEAR_SCREEN);
        const rows = isLive ? Math.max(1, process.stdout.rows - 2) : undefined;
        show(options, TopResponseSchema, top, ({ pods }) => topTable(pods.slice(0, rows)));
        if (!isLive) return;
      }
    }),
  );
