import type { ConnectionOptions } from "node:tls";
import type { SASLOptions } from "kafkajs";

export const DEFAULT_TOPIC = "muster";

export interface KafkaOptions {
  /** Each is HOST:PORT. */
  readonly brokers: readonly string[];
  readonly topic?: string | undefined;
  readonly tls?: ConnectionOptions | undefined;
  readonly sasl?: SASLOptions | undefined;
}

export type TopicOptions = KafkaOptions & { readonly topic: string };
