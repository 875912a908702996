import fc from "fast-check";
import { expect, test } from "vitest";
import { specForAgents } from "../../domain/federation/pods.js";
import { Refusal } from "../../domain/refusal.js";
import { parseJobspec } from "./jobspec.js";

const withTask = (resources: string, task = "{ command: [app] }") =>
  `resources: ${resources}\ntasks: [${task}]`;
const podsOf = (text: string) => specForAgents(parseJobspec(text));
const summary = (text: string) => {
  const { pods, spread } = podsOf(text);
  return { tasks: pods.map(({ containers }) => containers.length), requests: pods[0]?.requests, spread };
};

const LIST = `version: 1
resources:
  - type: node
    count: { min: 2, max: 8 }
    with:
      - type: slot
        count: 2
        label: rank
        with: [{ type: core, count: 3 }, { type: gpu, count: 1 }, { type: memory, count: 2, unit: GiB }]
tasks:
  - command: [train, --rate, 0.10]
    slot: rank
    count: { per_slot: 1 }
attributes:
  system: { duration: 3600., cwd: /data, environment: { MODE: fast }, shell: {} }
`;

test("the list form becomes a pod for each node, with its tasks side by side", () => {
  expect(summary(LIST)).toEqual({
    tasks: [2, 2],
    requests: { cpu: "6", "nvidia.com/gpu": "2", memory: "4Gi" },
    spread: true,
  });
  const pod = podsOf(LIST).pods[1];
  expect(pod?.deadlineSeconds).toBe(3600);
  expect(pod?.containers[1]).toMatchObject({ command: ["train", "--rate", "0.10"], workingDir: "/data" });
  expect(pod?.containers[1]?.env.map(({ name, value }) => `${name}=${value}`)).toEqual([
    "MODE=fast",
    "MUSTER_TASK_RANK=3",
    "MUSTER_TASK_LOCAL_RANK=1",
    "MUSTER_TASK_COUNT=4",
  ]);
  expect(parseJobspec(`\ufeff${LIST.replaceAll("\n", "\r\n").replace("count: 2", "Count: 2")}`)).toEqual(
    parseJobspec(LIST),
  );
});

test.each([
  [
    "{ app: { type: rack, replicas: 1, with: [{ type: node, count: 3, with: [{ type: core, count: 4 }] }] } }",
    undefined,
    [1, 1, 1],
    "4",
    true,
  ],
  ["{ a: { type: node, replicas: 2, schedule: true }, b: { type: gpu } }", undefined, [1, 1], "1", true],
  ["[{ type: slot, count: 2-4, with: [{ type: core, count: 2 }] }]", undefined, [1, 1], "2", false],
  [
    "[{ type: node, count: 2, with: [{ type: slot, count: 2, with: [{ type: core }] }] }]",
    "{ command: [a], count: { total: 3 } }",
    [2, 1],
    "2",
    true,
  ],
])("%s", (resources, task, tasks, cpu, spread) => {
  expect(summary(withTask(resources, task))).toEqual({ tasks, requests: { cpu }, spread });
});

test.each([
  [
    withTask("[{ type: node, cuont: 4 }]"),
    'jobspec:1: resources[0].cuont: unknown key; did you mean "count"?',
  ],
  [withTask("[{ type: node, count: 1.5 }]"), "is not a whole number"],
  [withTask("[{ type: node, count: }]"), "expected a whole number"],
  [withTask("[{ type: node, count: 0 }]"), "at least 1"],
  [withTask("[{ count: 1 }]"), "type: is required"],
  [withTask("[{ type: node }]", "{ command: [a], slot: ghost }"), "is dangling"],
  [withTask("{ a: { type: node } }", "{ command: [a], resources: b }"), "is dangling"],
  [withTask(`${"[{ type: a, with: ".repeat(20)}[]${"}]".repeat(20)}`), "too deep"],
  [withTask("&loop [{ type: a, with: *loop }]"), "no anchor"],
  [withTask("[{ type: node, requires: [{ name: io, match: shm }] }]"), "a field goes together"],
  [`${LIST}---\n${LIST}`, "more than one document"],
  [`# ${"x".repeat(300_000)}`, "larger than 256 KiB"],
  [LIST.replace("shell: {}", "dependencies: [{ scheme: afterok }]"), "system.dependencies: agents cannot"],
  [withTask("[{ type: node }]", "{ command: [a], depends_on: [b] }"), "depends_on: agents cannot"],
  [withTask("[{ type: memory, count: 4 }]"), "needs a unit"],
  [withTask("[{ type: rack, exclusive: true, with: [{ type: node }] }]"), "only a node can be exclusive"],
  [withTask("[{ type: slot, with: [{ type: socket }] }]"), "say which nodes or cores"],
  [withTask("[{ type: cluster, count: 2, with: [{ type: node }] }]"), "one cluster"],
  [withTask("[{ type: switch, with: [{ type: node }] }]"), "nothing inside one"],
  [withTask("[{ type: node, id: n7 }]"), "resources[0].id: agents cannot"],
  [withTask("[{ type: node, count: '4,2' }]"), "must ascend"],
  [withTask("[{ type: node, count: '[2-4' }]"), "is not a whole number"],
  [withTask("[{ type: node, count: 4-2 }]"), "min is above max"],
  [withTask("[{ type: slot, with: [{ type: gpu, count: 0 }] }]"), "must hold something"],
  [
    LIST.replace("shell: {}", "shell: { options: { per-resource: { type: core } } }"),
    "per-resource: agents cannot",
  ],
  [withTask("[{ type: node, requires: [{ name: io }] }]"), "agents have none"],
  [withTask("[{ type: node, count: 99999999 }]"), "too many"],
  [withTask("[{ type: node }]", "{ command: [a] }, { command: [b] }"), "one task"],
])("bad jobspec %# is refused by its cause", (text, cause) => {
  expect(() => podsOf(text)).toThrow(cause);
});

const slot = (count, inside, more = "") => `{ type: slot, count: ${count}, ${more} with: [${inside}] }`;

test.each([
  ["3", 3],
  ["'[3]'", 3],
  ["3+", 3],
  ["'[3+:2:*]'", 3],
  ["3-9:2", 3],
  ["'3,9,27'", 3],
  ["'[2-3,8]'", 2],
  ["{ min: 2 }", 2],
  ["{ min: 2, max: 16, operator: '^', operand: 2 }", 2],
])("the count %s needs %i", (count, least) => {
  expect(podsOf(withTask(`[${slot(count, "{ type: core }")}]`)).pods).toHaveLength(least);
});

test("no GPUs may be asked for by name", () => {
  const text = withTask(`[${slot(1, "{ type: core, count: 2 }, { type: gpu, count: 0 }")}]`);
  expect(summary(text).requests).toEqual({ cpu: "2" });
});

test.each([
  [`[${slot(2, "{ type: node }")}]`, true],
  [`[${slot(2, "{ type: node, with: [{ type: core }] }")}]`, true],
  [`[${slot(2, "{ type: node, exclusive: false }")}]`, false],
  [`[{ type: node, exclusive: true, with: [${slot(1, "{ type: core }")}] }]`, true],
  [`[{ type: node, with: [${slot(1, "{ type: core }")}] }]`, false],
  [`[${slot(1, "{ type: core, exclusive: true }")}]`, false],
  ["{ a: { type: node, replicas: 2 } }", true],
  ["{ a: { type: node, replicas: 2, with: [{ type: core }] } }", false],
])("%s asks for whole nodes: %s", (resources, whole) => {
  expect(podsOf(withTask(resources)).pods[0].exclusive).toBe(whole);
});

const INNER = slot(3, "{ type: core, count: 2 }", "label: inner,");
test.each([
  [`[${slot(2, `{ type: node, with: [${INNER}] }`, "label: outer,")}]`, "slot: inner", [3, 3]],
  [`[${slot(2, `{ type: node, with: [${INNER}] }`, "label: outer,")}]`, "slot: outer", [1, 1]],
  [`[{ type: node, with: [${INNER}, ${slot(1, "{ type: gpu }", "label: b,")}] }]`, "slot: inner", [3]],
  [`[{ type: node, with: [${INNER}] }]`, "slot: other", [3]],
  [`[{ type: node, with: [${INNER}] }]`, "count: { per_resource: { type: core, count: 2 } }", [12]],
  [`[${slot(1, "{ type: node, count: 2 }")}]`, "count: { per_resource: { type: node, count: 1 } }", [1, 1]],
  [`[${slot(2, INNER)}]`, "slot: inner", [1, 1, 1, 1, 1, 1]],
])("in %s, the task with %s runs %j", (resources, keys, tasks) => {
  const { pods } = podsOf(withTask(resources, `{ command: [a], ${keys} }`));
  expect(pods.map(({ containers }) => containers.length)).toEqual(tasks);
  expect(pods[0].failFast).toBe(tasks[0] > 1);
});

test("a task's null takes away one of the job's variables", () => {
  const text = LIST.replace(
    "slot: rank",
    "slot: rank\n    attributes: { environment: { MODE: null, N: 1 } }",
  );
  expect(parseJobspec(text).tasks[0].environment).toEqual({ N: "1" });
});

test("any document is read or refused", () => {
  const key = fc.constantFrom(
    "resources",
    "tasks",
    "type",
    "count",
    "with",
    "replicas",
    "command",
    "attributes",
    "min",
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, 0, 2, "node", "slot", true),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(key, tie("value")),
    ),
  }));
  fc.assert(
    fc.property(value, value, (resources, tasks) => {
      try {
        expect(podsOf(JSON.stringify({ resources, tasks })).pods.length).toBeGreaterThan(0);
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
      }
    }),
    { numRuns: 500 },
  );
});
