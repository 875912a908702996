import { create, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { ServerMessageSchema } from "../../gen/muster/v1/agent_service_pb.js";
import { BatchSchema } from "../../gen/muster/v1/batch_pb.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { ResourceGraphSchema } from "../../gen/muster/v1/federation_pb.js";
import { SubmitJobsRequestSchema } from "../../gen/muster/v1/job_service_pb.js";
import { toEnd } from "../steps.js";
import { Random } from "../workflows/testing/area.js";
import { build } from "./build.js";
import { decode, decodingWithout } from "./decode.js";
import { encode } from "./encode.js";
import { fallbacks } from "./source.js";
import { decodeInSteps } from "./steps.js";

const numRuns = Number(process.env.MUSTER_TEST_RUNS ?? 1_000);
const TEXTS = [
  "",
  "a",
  "cpu",
  "é\u{1F600}",
  "\uFEFFx",
  "\uD800",
  "x".repeat(41),
  "y".repeat(127),
  "ü".repeat(64),
];
const RARE_TEXTS = ["__proto__", "z".repeat(17_000), "z".repeat(40_000)];

function scalarOf(type, random) {
  const either = (usual, rare) => random.pick(random.chance(0.97) ? usual : rare);
  if (type === ScalarType.STRING) return either(TEXTS, RARE_TEXTS);
  if (type === ScalarType.BYTES) return new Uint8Array(either([0, 3, 200], [300_000])).fill(7);
  if (type === ScalarType.BOOL) return random.chance(0.5);
  if (type === ScalarType.DOUBLE) return either([0, 1.5, -2], [-0, Number.NaN, Number.POSITIVE_INFINITY]);
  if (/64$/.test(ScalarType[type])) return either([0n, 1n, 2n ** 40n], [-1n, 2n ** 53n - 1n, 2n ** 63n - 1n]);
  return either([0, 1, 300, 2 ** 31 - 1], [-1, 2 ** 32 - 1, 0.5]);
}

function initOf(schema, random, depth = 0) {
  const one = ({ message, scalar }) =>
    message ? initOf(message, random, depth + 1) : scalarOf(scalar ?? ScalarType.INT32, random);
  const some = (make) => Array.from({ length: random.int(3) }, make);
  const init = {};
  for (const member of schema.members.filter(() => depth < 7 && (depth === 0 || random.chance(0.6)))) {
    const field = member.kind === "oneof" ? random.pick(member.fields) : member;
    if (field !== member) init[member.localName] = { case: field.localName, value: one(field) };
    else if (field.fieldKind === "list") init[field.localName] = some(() => one(field));
    else if (field.fieldKind !== "map") init[field.localName] = one(field);
    else init[field.localName] = Object.fromEntries(some(() => [scalarOf(field.mapKey, random), one(field)]));
  }
  return init;
}

/** Bytes become text, which compares far faster. */
function outcome(work) {
  const comparable = (_, value) => {
    if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
    if (typeof value === "bigint" || typeof value === "number")
      return `${typeof value} ${Object.is(value, -0) ? "-0" : value}`;
    const isRecord = typeof value === "object" && value !== null && !Array.isArray(value);
    return isRecord
      ? Object.keys(value)
          .sort()
          .map((key) => [key, value[key]])
      : value;
  };
  try {
    return JSON.stringify(work(), comparable);
  } catch (error) {
    return String(error);
  }
}

const counted = (wanted) => [...fallbacks.values()].filter(({ cause }) => cause === wanted);

afterEach(() => {
  const faults = counted("fault");
  fallbacks.clear();
  expect(faults).toEqual([]);
});

test("a plain message needs no fallback, an unusual one is counted, and so is a fault that the library hides", () => {
  const event = build(EventSchema, { actor: "ada", time: { seconds: 1n } });
  decode(EventSchema, encode(EventSchema, event));
  expect(fallbacks.size).toBe(0);
  decode(EventSchema, encode(EventSchema, build(EventSchema, { time: { seconds: -1n } })));
  expect(counted("unusual")).toMatchObject(
    ["encode", "decode"].map((step) => ({ step, message: "muster.v1.Event", count: 1 })),
  );

  vi.spyOn(TextEncoder.prototype, "encodeInto").mockImplementationOnce(() => {
    throw new TypeError("a planted bug");
  });
  const accented = { ...event, actor: "zoë" };
  expect(encode(EventSchema, accented)).toEqual(toBinary(EventSchema, accented));
  expect(counted("fault")).toMatchObject([{ step: "encode", count: 1 }]);
  fallbacks.clear();
});

describe.each([EventSchema, BatchSchema, SubmitJobsRequestSchema, ServerMessageSchema])("$name", (schema) => {
  const forAll = (check) =>
    fc.assert(
      fc.property(fc.noShrink(fc.noBias(fc.nat())), (seed) => {
        const random = new Random(seed);
        check(initOf(schema, random), random);
      }),
      { numRuns },
    );

  test("is built and encoded as the library does it, and earlier bytes stay as they were", () => {
    let shared = 0;
    let earlier = { bytes: new Uint8Array(0), was: '""' };
    forAll((init) => {
      expect(outcome(() => build(schema, init))).toBe(outcome(() => create(schema, init)));
      const message = create(schema, init);
      const previous = earlier;
      const was = outcome(() => toBinary(schema, message));
      const encoded = outcome(() => {
        earlier = { bytes: encode(schema, message), was };
        return earlier.bytes;
      });
      expect(encoded).toBe(was);
      if (earlier.bytes.byteOffset > 0) shared++;
      expect(outcome(() => previous.bytes)).toBe(previous.was);
    });
    // The library's bytes start their buffer, so these did not come from it.
    expect(shared).toBeGreaterThan(numRuns / 5);
  });

  test("is decoded as the library does it, whole, damaged, cut short or doubled", () => {
    forAll((init, random) => {
      if (!outcome(() => toBinary(schema, create(schema, init))).startsWith('"')) return;
      const whole = toBinary(schema, create(schema, init));
      const damaged = whole.slice();
      damaged[random.int(Math.min(whole.length, 400))] = random.int(256);
      const doubled = new Uint8Array(Buffer.concat([whole, whole]));
      for (const bytes of [whole, damaged, whole.subarray(0, random.int(whole.length)), doubled])
        expect(outcome(() => decode(schema, bytes))).toBe(outcome(() => fromBinary(schema, bytes)));
    });
  });
});

test("a large message is encoded without the library, and decoded alike in steps", () => {
  const pod = {
    containers: [{ name: "main", args: ["é".repeat(50)], ports: [1, 70_000] }],
    requests: { cpu: "1" },
  };
  const pods = Array(500).fill(pod);
  const jobs = [
    { spec: { name: "é".repeat(1_200_000) } },
    ...Array(40).fill({ jobSet: "s", spec: { pods, retries: 1 } }),
  ];
  const request = create(SubmitJobsRequestSchema, { jobs, replaceQueues: true });
  const bytes = encode(SubmitJobsRequestSchema, request);
  expect(fallbacks.size).toBe(0);
  expect(Buffer.compare(bytes, toBinary(SubmitJobsRequestSchema, request))).toBe(0);
  const steps = () => decodeInSteps(SubmitJobsRequestSchema, bytes);
  expect([...steps()].length).toBeGreaterThan(100);
  expect(Buffer.compare(bytes, toBinary(SubmitJobsRequestSchema, toEnd(steps())))).toBe(0);
  expect(() => toEnd(decodeInSteps(SubmitJobsRequestSchema, bytes.subarray(0, -9)))).toThrow();
});

test("a message of small parts outgrows two slabs, and a reader can step over the parts", () => {
  const vertices = Array.from({ length: 40_000 }, (_, parent) => ({ id: `${parent}`.padEnd(50), parent }));
  const graph = create(ResourceGraphSchema, { vertices, units: { memory: "GB" } });
  const bytes = encode(ResourceGraphSchema, graph);
  expect(Buffer.compare(bytes, toBinary(ResourceGraphSchema, graph))).toBe(0);
  const decodeLess = decodingWithout(ResourceGraphSchema.field.vertices);
  expect(decodeLess(ResourceGraphSchema, bytes)).toEqual({ ...graph, vertices: [] });
});
