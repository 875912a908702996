import { resolve } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Command, Option } from "@commander-js/extra-typings";
import { plural } from "../../domain/text.js";
import type { Moment } from "../../gen/muster/v1/moment_pb.js";
import { announceLocalServer } from "../../infra/client/local-server.js";
import { rebuildViews } from "../../infra/engine/replay.js";
import { lockDirectory } from "../../infra/log/lock.js";
import type { Log } from "../../infra/log/log.js";
import { type HostPort, parseHostPort } from "../../infra/rpc/port/address.js";
import { createLogger } from "../../infra/support/logger.js";
import { timeText } from "../../infra/support/time.js";
import { Misuse } from "../support/failure.js";
import { untilSignal } from "../support/lifecycle.js";
import { examples } from "../support/options/help.js";
import { logOptions, withLog } from "../support/options/log.js";
import { atOption } from "../support/options/moment.js";
import { checked } from "../support/options/parsers.js";
import { note, print } from "../support/output/print.js";

const ANY_PORT = parseHostPort("127.0.0.1:0");

async function rebuild(log: Log, dir: string): Promise<void> {
  const lock = lockDirectory(dir, "Stop it first");
  const onProgress = (text: string, isLine: boolean): unknown => isLine && note(text);
  const { events, position, isRestored } = await rebuildViews({ log, dir, onProgress }).finally(() =>
    lock.release(),
  );
  note(`Rebuilt the read models from ${plural(events, "event")}, up to position ${position}.`);
  if (isRestored) note('The log has lost its end, so the cell will be held: see "muster cell status".');
}

async function servePast(
  log: Log,
  dir: string,
  at: Moment,
  flags: { listen?: HostPort; auth: boolean },
): Promise<void> {
  const { startPastServer } = await import("../../infra/server/past.js");
  const { listen = ANY_PORT, auth } = flags;
  const server = await startPastServer({
    log,
    dir,
    at,
    listen,
    auth,
    logger: createLogger({ level: "warn" }),
  });
  const { address, adminToken: token, position, timeMs } = server;
  try {
    const stopped = untilSignal();
    const withdraw = announceLocalServer({ address, token, kind: "past" });
    const when = position > 0 ? ` (${timeText(timestampFromMs(timeMs))})` : "";
    note(`Serving the state at position ${position}${when}, read-only, until Ctrl-C.`);
    note(`Try "muster jobs --all --address ${address}".`);
    print(address);
    await stopped.finally(withdraw);
  } finally {
    await server.close();
  }
}

export const command = logOptions(new Command("replay"))
  .description(
    "Throw away a stopped server's read models, and build them again from its log. " +
      "With --at, change nothing and serve a past state instead; that is safe beside a running server.",
  )
  .addOption(atOption("serve the state as it was then, read-only"))
  .addOption(
    new Option("--listen <host:port>", "with --at, a loopback address (default: a free port)").argParser(
      checked(parseHostPort),
    ),
  )
  .option("--no-auth", "with --at, ask for no token")
  .addHelpText(
    "after",
    examples([
      "muster replay --dir /var/lib/muster",
      'muster replay --dir /var/lib/muster --at "2026-03-01 03:12"',
    ]),
  )
  .action((options) => {
    const { at, listen, auth } = options;
    if (!at && (listen || !auth)) throw new Misuse("--listen and --no-auth need --at");
    const dir = resolve(options.dir);
    return withLog(options, (log) => (at ? servePast(log, dir, at, options) : rebuild(log, dir)));
  });
