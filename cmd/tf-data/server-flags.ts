import { type Command, Option, type OptionValues } from "@commander-js/extra-typings";
import { checkWorkerList } from "../../domain/tf-data/worker-list.js";
import type { TfDataListeners } from "../../infra/doors/tf-data/ports.js";
import {
  DEFAULT_TF_DATA_SETTINGS as DEFAULTS,
  type TfDataSettings,
} from "../../infra/effects/tf-data/settings.js";
import type { HostPort } from "../../infra/rpc/port/address.js";
import { parseTokenlessPort } from "../../infra/rpc/port/tokenless.js";
import { durationText } from "../../infra/support/time.js";
import { checked, collectList, parseCount, parseDuration } from "../support/options/parsers.js";

const GROUP = "tf.data dispatcher:";

function collectWorkers(text: string, earlier: string[] = []): string[] {
  const list = collectList(text, earlier);
  checked(() => checkWorkerList(list))(text);
  return list;
}

function duration<Usage extends string>(usage: Usage, description: string, defaultMs: number) {
  return new Option(usage, description).argParser(parseDuration).default(defaultMs, durationText(defaultMs));
}

type TfDataFlags = {
  readonly tfData?: HostPort;
  readonly tfDataLegacy?: HostPort;
  readonly tfDataAnyUser?: true;
  readonly tfDataAllowLoss?: true;
  readonly tfDataLegacyVersion: number;
  readonly tfDataWorkers?: string[];
  readonly tfDataWorkerTimeout: number;
  readonly tfDataClientTimeout: number;
  readonly tfDataRetention: number;
};

export function withTfData<Args extends unknown[], Flags extends OptionValues>(
  command: Command<Args, Flags>,
): Command<Args, Flags & TfDataFlags> {
  const port = checked(parseTokenlessPort);
  const options = [
    new Option(
      "--tf-data <host:port>",
      "be TensorFlow's dispatcher on this port, with no token: on loopback for this account, and beyond it for anyone",
    ).argParser(port),
    new Option("--tf-data-legacy <host:port>", "the same for TensorFlow 2.5 and 2.6").argParser(port),
    new Option("--tf-data-any-user", "admit every account of this machine to those ports, as one user"),
    new Option("--tf-data-allow-loss", "let an epoch end although a worker's splits were lost"),
    new Option("--tf-data-legacy-version <n>", "the protocol version that the legacy port reports")
      .argParser(parseCount)
      .default(DEFAULTS.legacyVersion),
    new Option(
      "--tf-data-workers <host:port>",
      "every worker, in order, for static sharding; repeatable",
    ).argParser<string[]>(collectWorkers),
    duration(
      "--tf-data-worker-timeout <duration>",
      "how long a worker may be silent before it is dropped",
      DEFAULTS.workerTimeoutMs,
    ),
    duration(
      "--tf-data-client-timeout <duration>",
      "how long a trainer may be silent, and an iteration unread",
      DEFAULTS.clientTimeoutMs,
    ),
    duration(
      "--tf-data-retention <duration>",
      "how long unused datasets and named jobs are kept",
      DEFAULTS.retentionMs,
    ),
  ];
  for (const option of options) command.addOption(option.helpGroup(GROUP) as Option);
  return command as Command<Args, Flags & TfDataFlags>;
}

export function tfDataOptions(flags: TfDataFlags): TfDataSettings & TfDataListeners {
  return {
    "tf-data": flags.tfData,
    "tf-data-legacy": flags.tfDataLegacy,
    anyUser: flags.tfDataAnyUser,
    allowLoss: flags.tfDataAllowLoss ?? false,
    legacyVersion: flags.tfDataLegacyVersion,
    workerList: flags.tfDataWorkers ?? [],
    workerTimeoutMs: flags.tfDataWorkerTimeout,
    clientTimeoutMs: flags.tfDataClientTimeout,
    retentionMs: flags.tfDataRetention,
  };
}
