import { randomUUID } from "node:crypto";
import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import { ReservationSchema } from "../../gen/muster/v1/reservation_pb.js";
import { ReservationService } from "../../gen/muster/v1/reservation_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { readText } from "../../infra/formats/text.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { collectPairs, parseDuration, parseName, wholeNumber } from "../support/options/parsers.js";
import { note, printJson } from "../support/output/print.js";
import { locatedBy } from "../support/submit-work.js";
import { explain, untilActive } from "./calls.js";
import { stateText } from "./describe.js";

const FLAGS: Readonly<Record<string, string>> = {
  "spec.name": "the name",
  "spec.sliceName": "the name",
  "spec.sliceCount": "--slices",
  "spec.startByTime": "--start-within",
  "spec.labels": "--label",
};

function flagOf(path: string): string {
  return (
    FLAGS[path] ??
    `--${path
      .replace(/^spec\./, "")
      .replace(/[A-Z]/g, "-$&")
      .toLowerCase()}`
  );
}

function parseSpan(text: string): Duration {
  return durationFromMs(parseDuration(text));
}

export const createCommand = clientCommand("create")
  .description("Get in line for slices, which are granted together")
  .argument("<name>", "the reservation", parseName)
  .requiredOption("--accelerator <type>", "the slices' type, such as v5litepod-16 or h100-8", parseName)
  .option("--slices <count>", "how many (default: 1)", wholeNumber(1))
  .option("-q, --queue <name>", 'the queue that is charged for them (default: "default")', parseName)
  .option("--cluster <name>", "their cluster (default: the one that has such slices)", parseName)
  .option("--startup-script <file>", "run this on every host, at the start and after each reset", parseName)
  .option("--image <image>", "what the script runs in, on Kubernetes nodes", parseName)
  .option("--spot", "let other reservations take the slices")
  .option("--min-duration <duration>", "take no host that will leave sooner", parseSpan)
  .option("--start-after <duration>", "do not start before this long from now", parseSpan)
  .option("--start-within <duration>", "fail if it still waits this long from now", parseSpan)
  .option("--label <key=value>", "a label; repeat for more", collectPairs)
  .option("--wait", "return once it is active")
  .action((name, options) =>
    withConnection(options, async (connection) => {
      const { accelerator, queue, cluster, image, spot, minDuration, startAfter, startWithin } = options;
      const startupScript = options.startupScript && (await readText(options.startupScript));
      const where = { name, accelerator, queue, cluster, sliceCount: options.slices };
      const spec = { ...where, startupScript, image, spot, minDuration, labels: options.label };
      const request = { spec, startAfter, startWithin, requestId: randomUUID() };
      const client = connection.client(ReservationService);
      const created = await retrying(connection, () => client.createReservation(request)).catch(
        locatedBy(flagOf),
      );
      const fullName = created.reservation?.fullName ?? name;
      if (options.wait || options.json) {
        const reservation = options.wait
          ? await untilActive(connection, fullName)
          : await retrying(connection, () => client.getReservation({ name: fullName }));
        if (options.json) printJson(ReservationSchema, reservation);
        else note(`Created reservation ${fullName}. It is ${stateText(reservation)}.`);
        return;
      }
      const { explanation } = await explain(connection, fullName);
      note(`Created reservation ${fullName}. ${explanation?.summary ?? ""}`);
    }),
  );
