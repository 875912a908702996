import { readFileSync } from "node:fs";
import { join } from "node:path";
import { getOption, ScalarType } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "vitest";
import { http } from "../../../gen/google/api/annotations_pb.js";
import { OperationMetadataSchema, Tpu } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { Operations } from "../../../gen/google/longrunning/operations_pb.js";
import { ROOT, useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";
import { startHost } from "../../support/reservations.js";

const muster = useMuster({ args: ["--no-auth"] });
beforeAll(() =>
  Promise.all(["a", "b", "c", "d"].map((node) => startHost(muster, node, "v5litepod-4"))).then(() => {}),
);

async function run(program, script, args) {
  const path = join(import.meta.dirname, script);
  const { code, stdout, stderr } = await muster.spawnProgram(program, [path, ...args], {
    cwd: ROOT,
    env: PYTHON_ENV,
  }).exited;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

test.each([
  ["gRPC", []],
  ["REST", ["--rest"]],
])("Google's Node client passes the acceptance check over %s", async (_, flags) => {
  const output = await run(process.execPath, "check.mjs", ["--address", muster.address, ...flags]);
  expect(output).toContain("12 passed, 0 failed");
});

test("Google's Python client creates, resets and deletes", async () => {
  const python = await pythonWith({ packages: ["google-cloud-tpu==1.28.0"] });
  const name = "projects/demo/locations/local/queuedResources/python";
  expect(JSON.parse(await run(python, "session.py", [muster.address]))).toEqual({
    name,
    reset: "ACTIVE",
    verb: "reset",
    nodes: ["py-0 READY", "py-1 READY"],
    deleted: name,
    gone: true,
  });
});

test("our messages and routes are those of the real client's descriptors", () => {
  const root = JSON.parse(
    readFileSync(join(ROOT, "node_modules/@google-cloud/tpu/build/protos/protos.json"), "utf8"),
  );
  const real = ({ typeName }) => typeName.split(".").reduce((scope, name) => scope.nested[name], root);
  const last = (name) => name.split(".").at(-1);
  const messages = new Set([OperationMetadataSchema]);
  for (const { input, output } of [...Tpu.methods, ...Operations.methods]) messages.add(input).add(output);
  for (const message of messages) {
    const ours = message.fields.map(({ jsonName, number, fieldKind, message: of, enum: values, scalar }) => {
      if (of && !of.typeName.startsWith("google.protobuf.")) messages.add(of);
      if (values)
        expect(Object.fromEntries(values.values.map(({ name, number }) => [name, number]))).toEqual(
          real(values).values,
        );
      const type = (of ?? values)?.name ?? ScalarType[scalar].toLowerCase();
      return `${jsonName} ${number} ${type} ${fieldKind === "list"} ${fieldKind === "map"}`;
    });
    const theirs = Object.entries(real(message).fields).map(
      ([name, { id, type, rule, keyType }]) =>
        `${name} ${id} ${last(type)} ${rule === "repeated"} ${Boolean(keyType)}`,
    );
    expect(ours.sort(), message.typeName).toEqual(theirs.sort());
  }
  expect(messages.size).toBeGreaterThan(50);
  for (const method of Tpu.methods) {
    const { pattern, body } = getOption(method, http);
    const { options } = real(Tpu).methods[method.name];
    expect([options[`(google.api.http).${pattern.case}`], options["(google.api.http).body"] ?? ""]).toEqual([
      pattern.value,
      body,
    ]);
  }
});
