import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { type Command, Option, type OptionValues } from "@commander-js/extra-typings";
import { readCertificates } from "../../../infra/client/trust.js";
import type { KafkaOptions } from "../../../infra/log/kafka/options.js";
import { parseName, refuse } from "./parsers.js";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;
const HEADING = "Kafka's TLS and SASL:";

type Mechanism = (typeof MECHANISMS)[number];

export type KafkaSecurityFlags = {
  readonly kafkaTls?: true;
  readonly kafkaCa?: string;
  readonly kafkaCert?: string;
  readonly kafkaKey?: string;
  readonly kafkaSasl?: Mechanism;
  readonly kafkaUser?: string;
  readonly kafkaPasswordFile?: string;
};

function parseMechanism(text: string): Mechanism {
  return MECHANISMS.find((name) => name === text.toLowerCase()) ?? refuse(`write ${MECHANISMS.join(", ")}`);
}

export function withKafkaSecurity<Args extends unknown[], Flags extends OptionValues>(
  command: Command<Args, Flags>,
): Command<Args, Flags & KafkaSecurityFlags> {
  const text = (flags: string, help: string): Option =>
    new Option(flags, help).argParser(parseName) as Option;
  const options = [
    new Option("--kafka-tls", "reach the brokers over TLS"),
    text("--kafka-ca <file>", "trust these certificates, not the system's; implies --kafka-tls"),
    text("--kafka-cert <file>", "show this PEM certificate; implies --kafka-tls"),
    text("--kafka-key <file>", "its PEM key"),
    new Option("--kafka-sasl <mechanism>", MECHANISMS.join(", ")).argParser(parseMechanism),
    text("--kafka-user <name>", "the SASL user"),
    text("--kafka-password-file <file>", "holds the user's password (or MUSTER_KAFKA_PASSWORD)"),
  ];
  for (const option of options) command.addOption(option.helpGroup(HEADING) as Option);
  return command as Command<Args, Flags & KafkaSecurityFlags>;
}

function readText(path: string): string {
  try {
    return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    throw new Error(`cannot read ${path} (${(error as NodeJS.ErrnoException).code})`);
  }
}

function tlsOf({ kafkaTls, kafkaCa, kafkaCert, kafkaKey }: KafkaSecurityFlags): KafkaOptions["tls"] {
  if (!kafkaCert !== !kafkaKey) throw new Error("--kafka-cert and --kafka-key go together");
  if (!kafkaTls && !kafkaCa && !kafkaCert) return undefined;
  const ca = kafkaCa && readCertificates(kafkaCa);
  if (!kafkaCert || !kafkaKey) return { ca };
  const tls = { ca, cert: readCertificates(kafkaCert), key: readText(kafkaKey) };
  try {
    createSecureContext(tls);
  } catch {
    throw new Error(`${kafkaKey} is not the unencrypted PEM key of ${kafkaCert}`);
  }
  return tls;
}

function saslOf({ kafkaSasl, kafkaUser, kafkaPasswordFile }: KafkaSecurityFlags): KafkaOptions["sasl"] {
  if (!kafkaSasl && !kafkaUser && !kafkaPasswordFile) return undefined;
  const password = kafkaPasswordFile
    ? readText(kafkaPasswordFile).replace(/[\r\n]+$/, "")
    : process.env.MUSTER_KAFKA_PASSWORD;
  if (!kafkaSasl || !kafkaUser || !password) {
    throw new Error(
      "SASL needs --kafka-sasl, --kafka-user, and a password in --kafka-password-file or MUSTER_KAFKA_PASSWORD",
    );
  }
  return { mechanism: kafkaSasl, username: kafkaUser, password } as KafkaOptions["sasl"];
}

/** Undefined without brokers, which is a mistake if any of the flags is given. */
export function kafkaOptions(
  flags: KafkaSecurityFlags,
  brokers: readonly string[] | undefined,
  topic: string | undefined,
): KafkaOptions | undefined {
  const security = { tls: tlsOf(flags), sasl: saslOf(flags) };
  if (brokers?.length) return { brokers, topic, ...security };
  if (topic) throw new Error("--topic needs --kafka");
  if (security.tls || security.sasl) throw new Error("Kafka's TLS and SASL flags need --kafka");
  return undefined;
}

export function brokersInEnvironment(): string[] | undefined {
  return process.env.MUSTER_KAFKA?.split(/[\s,]+/).filter(Boolean);
}
