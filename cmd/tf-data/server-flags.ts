import { Option } from "@commander-js/extra-typings";
import { checkWorkerList } from "../../domain/tf-data/worker-list.js";
import { DEFAULT_TF_DATA_SETTINGS as DEFAULTS } from "../../infra/effects/tf-data/settings.js";
import { parseHostPort } from "../../infra/rpc/port/address.js";
import { durationText } from "../../infra/support/time.js";
import { checked, collectList, parseCount, parseDuration } from "../support/options/parsers.js";

const GROUP = "tf.data dispatcher:";

function collectWorkers(text: string, earlier: string[] = []): string[] {
  const list = collectList(text, earlier);
  checked(() => checkWorkerList(list))(text);
  return list;
}

function listener<Usage extends string>(usage: Usage, description: string) {
  return new Option(usage, description).argParser(checked(parseHostPort)).helpGroup(GROUP);
}

function duration<Usage extends string>(usage: Usage, description: string, defaultMs: number) {
  return new Option(usage, description)
    .argParser(parseDuration)
    .default(defaultMs, durationText(defaultMs))
    .helpGroup(GROUP);
}

export const tfDataFlags = () => ({
  listen: listener(
    "--tf-data <host:port>",
    "be TensorFlow's dispatcher on this port, which asks for no token",
  ),
  listenLegacy: listener("--tf-data-legacy <host:port>", "the same for TensorFlow 2.5 and 2.6"),
  legacyVersion: new Option(
    "--tf-data-legacy-version <n>",
    "the protocol version that the legacy port reports",
  )
    .argParser(parseCount)
    .default(DEFAULTS.legacyVersion)
    .helpGroup(GROUP),
  workers: new Option(
    "--tf-data-workers <host:port>",
    "every worker, in order, for static sharding; repeatable",
  )
    .argParser<string[]>(collectWorkers)
    .helpGroup(GROUP),
  workerTimeout: duration(
    "--tf-data-worker-timeout <duration>",
    "how long a worker may be silent before epochs go on without it",
    DEFAULTS.workerTimeoutMs,
  ),
  clientTimeout: duration(
    "--tf-data-client-timeout <duration>",
    "how long a trainer may be silent, and an iteration unread",
    DEFAULTS.clientTimeoutMs,
  ),
  retention: duration(
    "--tf-data-retention <duration>",
    "how long unused datasets and named jobs are kept",
    DEFAULTS.retentionMs,
  ),
});
