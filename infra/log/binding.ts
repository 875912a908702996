import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "../support/durable-file.js";
import { LogMisconfigured } from "./log.js";

/** Which log a directory belongs to. Its read models would be wrong for any other. */
export interface Binding {
  /** Absent for the embedded log. The brokers are those last used, and may change. */
  readonly kafka?: { readonly brokers: readonly string[]; readonly topic: string };
  /** The hash of the log's first batch, once it has one. */
  readonly firstHash?: string;
}

const fileIn = (dir: string): string => join(dir, "log.json");

export function readBinding(dir: string): Binding | undefined {
  const path = fileIn(dir);
  if (!existsSync(path)) return undefined;
  const text = readFileSync(path, "utf8");
  try {
    const { kafka, firstHash }: Binding = JSON.parse(text);
    return { kafka: kafka && { brokers: [...kafka.brokers], topic: kafka.topic }, firstHash };
  } catch (cause) {
    throw new LogMisconfigured(`${path} is damaged. Delete it, and start with the same flags as before`, {
      cause,
    });
  }
}

export function writeBinding(dir: string, { kafka, firstHash }: Binding): void {
  const path = fileIn(dir);
  const binding = { kafka: kafka && { brokers: kafka.brokers, topic: kafka.topic }, firstHash };
  const text = `${JSON.stringify(binding, null, 2)}\n`;
  if (!existsSync(path) || readFileSync(path, "utf8") !== text) writeDurably(path, text);
}

export function requireSameBackEnd(dir: string, known: Binding, topic: string | undefined): void {
  if (known.kafka?.topic === topic) return;
  throw new LogMisconfigured(
    known.kafka
      ? `${dir} belongs to the log in Kafka topic ${known.kafka.topic}. Start with ` +
          `--kafka ${known.kafka.brokers.join(",")} --topic ${known.kafka.topic}, or choose another --dir`
      : `${dir} holds an embedded log. Leave out --kafka, run "muster move-log" first, or choose another --dir`,
  );
}
