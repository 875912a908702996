import { describe } from "vitest";
import { kafkaAvailable, kafkaBrokers } from "./kafka.js";
import type { MusterOptions } from "./muster.js";

/** Declares a suite once for each back end. Pass `backEnd` to `useMuster`, or its result to `startMuster`. */
export function describeBackEnds(name: string, suite: (backEnd: () => Promise<MusterOptions>) => void): void {
  describe(`${name}, on the embedded log`, () => suite(async () => ({})));
  describe.skipIf(!kafkaAvailable)(`${name}, on Kafka`, () =>
    suite(async () => ({ kafka: await kafkaBrokers() })),
  );
}
