import { fromBinary, toBinary } from "@bufbuild/protobuf";
import * as models from "@kubernetes/client-node/dist/gen/models/all.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import { fromGoJson } from "./json-read.js";
import { toGoJson } from "./json-write.js";
import { readPodSpec } from "./testing/pod-json.js";
import { parseJsonTree } from "./tree.js";

const throughProtobuf = (json) =>
  toGoJson(PodSpecSchema, fromBinary(PodSpecSchema, toBinary(PodSpecSchema, readPodSpec(json))));

/** Fields that Kubernetes added after 1.32, the release that Armada's API carries. */
const NEWER = new Set([
  "stopSignal",
  "restartPolicyRules",
  "fileKeyRef",
  "podCertificate",
  "hostnameOverride",
]);
const QUANTITIES = new Set(["limits", "requests", "overhead", "sizeLimit", "divisor"]);
const text = fc.string({ minLength: 1, maxLength: 4, unit: "grapheme" });

/** Values of a type as Kubernetes' own client describes it, so that our descriptors are not their own judge. */
function valuesOf({ type, baseName, format }, full) {
  const inner = (type) => valuesOf({ type, baseName, format }, full);
  const [, item] = /^Array<(.*)>$/.exec(type) ?? [];
  if (item) return fc.array(inner(item), { minLength: 1, maxLength: full ? 1 : 2 });
  const [, value] = /^\{ \[key: string\]: (.*); \}$/.exec(type) ?? [];
  if (value) return inner(value).map((each) => ({ "example.com/key": each }));
  if (type === "string") return QUANTITIES.has(baseName) ? fc.constantFrom("1500m", "256Mi", "1e3") : text;
  if (type === "number") return format === "int64" ? fc.maxSafeInteger() : fc.integer();
  if (type === "boolean") return fc.boolean();
  if (type === "IntOrString") return fc.constantFrom(8080, "web");
  if (type === "Date") return fc.constant("2026-01-31T12:00:00Z");
  if (type === "any") return fc.constant({ "f:spec": {} });
  const fields = Reflect.get(models, type).attributeTypeMap.filter(({ baseName }) => !NEWER.has(baseName));
  const record = Object.fromEntries(fields.map((field) => [field.baseName, valuesOf(field, full)]));
  return fc.record(record, full ? {} : { requiredKeys: [] });
}

test.each([
  ["with every field", true, 3],
  ["with any of its fields", false, 30],
])("a pod spec %s comes back whole through protobuf", (_, full, numRuns) => {
  fc.assert(
    fc.property(valuesOf({ type: "V1PodSpec" }, full), (json) => {
      expect(throughProtobuf(json)).toEqual(json);
    }),
    { numRuns, endOnFailure: true },
  );
});

test("embedded structs are flat in JSON and nested in protobuf", () => {
  const spec = readPodSpec({
    volumes: [{ name: "settings", configMap: { name: "site" } }],
    containers: [{ readinessProbe: { httpGet: { port: 80 } } }],
  });
  expect(spec.volumes[0].volumeSource.configMap.localObjectReference.name).toBe("site");
  expect(spec.containers[0].readinessProbe.handler.httpGet.port).toMatchObject({ type: 0n, intVal: 80 });
});

test("an unquoted quantity keeps every digit", () => {
  const spec = fromGoJson(PodSpecSchema, parseJsonTree('{"overhead": {"a": 9007199254740993, "b": 1.5}}'));
  expect(toGoJson(PodSpecSchema, spec)).toEqual({ overhead: { a: "9007199254740993", b: "1500m" } });
});

test("the empty strings that Go clients send are left out, unless they mean something", () => {
  const volumes = [{ ephemeral: { volumeClaimTemplate: { spec: { storageClassName: "" } } } }];
  expect(throughProtobuf({ priorityClassName: "", volumes })).toEqual({ volumes });
});

test.each([
  [{ contianers: [] }, 'pod.contianers: unknown key; did you mean "containers"?'],
  [{ volumes: [{ volumeSource: {} }] }, "pod.volumes[0].volumeSource: unknown key"],
  [
    { containers: [{ env: [{ key: "A" }] }] },
    "env[0].key: unknown key; expected one of name, value, valueFrom",
  ],
  [{ nodeName: "a", node_name: "b" }, "pod.nodeName: this key is given twice"],
  [{ containers: {} }, "pod.containers: expected a list, but found a mapping"],
  [{ containers: [{ command: "ls -l" }] }, 'pod.containers[0].command: expected a list, but found "ls -l"'],
  [{ containers: [{ args: [null] }] }, "pod.containers[0].args[0]: expected text, but found nothing"],
  [{ overhead: { cpu: { string: "1" } } }, "pod.overhead.cpu: expected a quantity, but found a mapping"],
  [{ overhead: { memory: "64MB" } }, 'pod.overhead.memory: "64MB" is not a quantity'],
  [{ hostNetwork: "maybe" }, 'pod.hostNetwork: expected true or false, but found "maybe"'],
  [{ priority: 2 ** 31 }, "pod.priority: 2147483648 is not between -2147483648 and 2147483647"],
  [{ activeDeadlineSeconds: 1.5 }, 'expected a whole number, but found "1.5"'],
  [{ activeDeadlineSeconds: "060" }, "could be octal or decimal"],
  [
    JSON.parse('{"nodeSelector": {"__proto__": "x"}}'),
    "pod.nodeSelector.__proto__: this name cannot be used",
  ],
  [{ "a\u001b[2J": 1 }, 'pod."a\\u001b[2J": unknown key'],
])("%j is refused", (json, message) => {
  expect(() => readPodSpec(json)).toThrow(message);
});

test("any JSON is either read or refused, and never crashes the reader", () => {
  const keys = fc.constantFrom("containers", "volumes", "overhead", "priority", "hostPID", "affinity");
  fc.assert(
    fc.property(fc.dictionary(keys, fc.jsonValue()), (json) => {
      try {
        expect(readPodSpec(json).$typeName).toBe(PodSpecSchema.typeName);
      } catch (error) {
        expect(error).toMatchObject({ name: "Refusal", path: expect.stringMatching(/^pod\./) });
      }
    }),
    { numRuns: 500 },
  );
});

test("a malformed number is not mistaken for text", () => {
  expect(() => parseJsonTree('{"a": 1.2.3}')).toThrow("not valid JSON");
  expect(parseJsonTree('["1 \\" 2", -1e3, true]')).toEqual(['1 " 2', "-1e3", true]);
});
