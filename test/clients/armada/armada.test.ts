import { join } from "node:path";
import { createFileRegistry, fromBinary, getOption } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { describe, expect, test } from "vitest";
import { Binoculars } from "../../../gen/armada/binoculars_pb.js";
import { Event } from "../../../gen/armada/event_service_pb.js";
import { Jobs } from "../../../gen/armada/query_pb.js";
import { QueueService } from "../../../gen/armada/queue_pb.js";
import { Submit } from "../../../gen/armada/submit_pb.js";
import { http } from "../../../gen/google/api/annotations_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";

const TODAY = "armada-client==0.5.1";
const OLD = "armada-client==0.2.7";

async function python(muster, client, script, args) {
  const program = await pythonWith({ packages: [client] });
  const path = join(import.meta.dirname, script);
  const { code, stdout, stderr } = await muster.spawnProgram(program, [path, ...args], { env: PYTHON_ENV })
    .exited;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

describeBackEnds("Armada's Python client", (backEnd) => {
  const muster = useMuster(async () => ({ ...(await backEnd()), args: ["--no-auth"] }));

  test("passes the acceptance check", async () => {
    await muster.startAgent({ args: ["--ignore-images"] });
    const output = await python(muster, TODAY, "check.py", ["--address", muster.address, "--timeout", "90"]);
    expect(output).toContain("22 passed, 0 failed");
  });
});

/** A line for each field and enum value that a message can hold, however deep. */
function facts(message, found = new Set()) {
  for (const field of message.fields) {
    const type = [field.fieldKind, field.mapKey, field.scalar, (field.message ?? field.enum)?.typeName];
    const fact = `${message.typeName}.${field.name} = ${field.number} (${type.filter(Boolean).join(" ")})`;
    if (found.has(fact) || NEVER_FILLED.includes(field.name)) continue;
    found.add(fact);
    for (const { name, number } of field.enum?.values ?? [])
      found.add(`${field.enum.typeName}.${name} = ${number}`);
    if (field.message) facts(field.message, found);
  }
  return found;
}

/** Armada's server keeps these to itself. */
const NEVER_FILLED = ["k8s_ingress", "k8s_service"];

function factsOf(services, only = () => true) {
  const found = new Set();
  for (const method of services.flatMap(({ methods }) => methods).filter(only)) {
    const { pattern, body } = getOption(method, http);
    const route = [pattern.case, pattern.value, body].join(" ");
    found.add(`${method} ${method.methodKind} ${method.input.typeName} ${method.output.typeName} ${route}`);
    facts(method.output, facts(method.input, found));
  }
  return [...found].sort();
}

describe("with a token", () => {
  const muster = useMuster();

  async function descriptorsOf(client, files) {
    const bytes = Buffer.from(await python(muster, client, "descriptors.py", files), "base64");
    return createFileRegistry(fromBinary(FileDescriptorSetSchema, bytes));
  }

  test("our calls, routes, fields and numbers are those of the real client's descriptors", async () => {
    const ours = [Submit, QueueService, Event, Jobs, Binoculars];
    const today = await descriptorsOf(TODAY, ["submit", "event", "job", "binoculars"]);
    const old = await descriptorsOf(OLD, ["submit"]);
    const theirs = [
      ...factsOf(ours.map(({ typeName }) => today.getService(typeName))),
      ...factsOf([old.getService(Submit.typeName)], ({ name }) => name === "GetQueueInfo"),
      ...["api.IngressType.IngressOf2021 = 1", "api.IngressType.NodePortOf2021 = -1"],
    ];
    expect(factsOf(ours)).toEqual(theirs.sort());
    expect(theirs.length).toBeGreaterThan(900);
  });

  test.each([
    [TODAY, { log: ["one", "two"] }],
    [OLD, { queued: [1] }],
  ])("%s creates a queue, submits, watches, reprioritizes and cancels", async (client, own) => {
    const queue = client.replace(/\W+/g, "-");
    await muster.startAgent({ node: queue });
    expect(
      JSON.parse(await python(muster, client, "session.py", [muster.address, muster.token, queue])),
    ).toEqual({
      ...own,
      limits: { cpu: 0.5 },
      runs: ["submitted", "queued", "leased", "pending", "running", "succeeded"],
      waits: ["submitted", "queued", "reprioritizing", "reprioritized", "cancelling", "cancelled"],
    });
  });
});
