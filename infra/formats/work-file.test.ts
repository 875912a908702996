import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { ExposureKind } from "../../gen/muster/v1/spec_pb.js";
import { parseDocuments } from "./documents.js";
import { readWorkFile, toWork } from "./work-file.js";

const dir = mkdtempSync(join(tmpdir(), "muster-files-"));
afterAll(() => rmSync(dir, { recursive: true }));

function readSaved(content) {
  writeFileSync(join(dir, "job.yaml"), content);
  return readWorkFile(join(dir, "job.yaml"));
}

const read = (text) => toWork(parseDocuments(text, "job.yaml"));
const containerOf = (text) => read(text).jobs[0].spec.pods[0].containers[0];
const withItem = (keys) => JOB.replace("  - podSpec:", `  - ${keys}\n    podSpec:`);

const JOB = `queue: vision
jobSetId: trial
jobs:
  - podSpec:
      containers:
        - name: main
          command: [echo, café]
          resources:
            requests: {cpu: 500m}
`;

test.each([
  ["a byte order mark", `\ufeff${JOB}`],
  ["CRLF", JOB.replaceAll("\n", "\r\n")],
  ["CR", JOB.replaceAll("\n", "\r")],
  ["UTF-16", Buffer.from(`\ufeff${JOB}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${JOB}`, "utf16le").swap16()],
  ["other letter case", JOB.replace("jobSetId", "JobSetID").replace("podSpec", "pod_spec")],
  ["comments and empty documents", `# trial\n---\n---\n${JOB}...\n---\n# end\n`],
  ["a merge key", `x-base: &base {name: main, command: [ls]}\n${JOB.replace("name: main", "<<: *base")}`],
  ["JSON with tabs and a comment", `// trial\n${JSON.stringify(parse(JOB), null, "\t")}`],
  ["the keys of a REST request", JOB.replace("jobs:", "jobRequestItems:")],
])("a file with %s reads like a clean one", async (_, content) => {
  expect((await readSaved(content)).jobs).toEqual(read(JOB).jobs);
});

test("unquoted values keep their text where text is wanted", () => {
  const values = ["0.10", "007", "1e3", "yes", "True", "0x1F", "1_000", "2026-01-31", "12:30", ".inf"];
  expect(containerOf(JOB.replace("echo, café", values.join(", "))).command).toEqual(values);
});

test("any arguments survive YAML and JSON", () => {
  fc.assert(
    fc.property(fc.array(fc.string({ unit: "grapheme-ascii" })), (args) => {
      const file = { jobs: [{ podSpec: { containers: [{ name: "main", args }] } }] };
      expect([containerOf(stringify(file)).args, containerOf(JSON.stringify(file)).args]).toEqual([
        args,
        args,
      ]);
    }),
  );
});

test("one file may hold queues and jobs, and a server's complaint is traced to its line", () => {
  const work = read(`kind: Queue\nname: vision\n---\n${JOB}---\n${withItem("priority: 2")}`);
  expect(work.queues).toMatchObject([{ name: "vision", priorityFactor: 1 }]);
  expect(work.jobs.map(({ priority }) => priority)).toEqual([0, 2]);
  const paths = [
    "queues[0].name",
    "jobs[0].queue",
    "jobs[1].spec.pods[0].deadlineSeconds",
    "jobs[1].priority",
    "jobs",
  ];
  expect(paths.map(work.locate)).toEqual([
    "job.yaml:2: name",
    "job.yaml:4: queue",
    "job.yaml:18: jobs[0].podSpec.activeDeadlineSeconds",
    "job.yaml:17: jobs[0].priority",
    "jobs",
  ]);
});

test("gang annotations, node labels and both eras' node ports are understood", () => {
  const item = `annotations: {armadaproject.io/gangId: g, armadaproject.io/gangCardinality: 2}
    requiredNodeLabels: {zone: a}
    ingress: [{type: NodePort, ports: [1]}, {type: Ingress, ports: [2]}]
    services: [{type: Headless, ports: [2]}]`;
  const { spec } = read(`${withItem(item)}          ports: [{containerPort: 1}, {containerPort: 2}]`).jobs[0];
  expect(spec).toMatchObject({ gang: { id: "g", size: 2 }, pods: [{ nodeSelector: { zone: "a" } }] });
  const { NODE_PORT, INGRESS, HEADLESS } = ExposureKind;
  expect(spec.exposures.map(({ kind }) => kind)).toEqual([NODE_PORT, INGRESS, HEADLESS]);
});

const bomb = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join("\n");

test.each([
  ["nothing", "# later\n", "job.yaml: the file is empty"],
  [
    "a misspelt key",
    JOB.replace("command", "comand"),
    ':7: jobs[0].podSpec.containers[0].comand: unknown key; did you mean "command"?',
  ],
  [
    "a misspelt top key",
    JOB.replace("jobSetId", "jobSet"),
    ':2: jobSet: unknown key; did you mean "jobSetId"?',
  ],
  ["a blank queue", JOB.replace("vision", ""), ":1: queue: the name is missing"],
  [
    "no container name",
    JOB.replace("name: main", "image: x"),
    ":6: jobs[0].podSpec.containers[0].name: a container needs a name",
  ],
  [
    "a bad quantity",
    JOB.replace("500m", "2 cores"),
    ':9: jobs[0].podSpec.containers[0].resources.requests.cpu: "2 cores" is not',
  ],
  ["a repeated key", `${JOB}queue: other`, ':10: the key "queue" is given twice'],
  ["no jobs", "queue: vision", ":1: jobs: a job file needs at least one job"],
  ["no pod", "jobs: [{}]", ":1: jobs[0].podSpec: a job needs a podSpec or podSpecs"],
  ["both forms of pod", withItem("podSpecs: [{}]"), "jobs[0].podSpecs: give podSpec or podSpecs, not both"],
  [
    "half a gang",
    withItem("annotations: {armadaproject.io/gangId: g}"),
    "gangCardinality: a gang needs its number of jobs",
  ],
  [
    "an undeclared port",
    withItem("ingress: [{ports: [80]}]"),
    ":4: jobs[0].ingress[0].ports[0]: no container declares port 80",
  ],
  ["a Kubernetes object", "apiVersion: batch/v1\nkind: Job", ':2: kind: expected "Queue", but found "Job"'],
  ["a low priority factor", "name: q\npriorityFactor: 0.5", ":2: priorityFactor: must be at least 1"],
  ["a list", "- queue: vision", ":1: expected a mapping of keys to values, but found a list"],
  ["a tab", "jobs:\n\t- {}", ":2: not valid YAML or JSON: Tabs"],
  ["a template's braces", "queue: {{ name }}", ":1: a key must be text"],
  ["a tag", "queue: !Ref name", ':1: unknown tag "!Ref"'],
  ["an alias of itself", "jobs: &a [*a]", ':1: no anchor "a" comes before this alias'],
  ["aliases that multiply", `x-0: &a0 [a]\n${bomb}`, "with its aliases written out, the file is over 64 MiB"],
  ["deep nesting", `jobs: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nested more than 64 levels deep"],
  ["Latin-1", Buffer.from(JOB, "latin1"), ":7: this is not UTF-8 text"],
  ["UTF-16 and no mark", Buffer.from("jobs: []", "utf16le").swap16(), "save the file as UTF-8"],
  ["too much", Buffer.alloc(2 ** 24 + 1, " "), "the file is larger than 16 MiB"],
])("a file with %s is refused, with its name and the cause", async (_, content, message) => {
  const error = await readSaved(content).catch((error) => error);
  expect(error.message).toContain(message);
  expect(error.message).toContain(join(dir, "job.yaml"));
});

test.each([
  [JOB.replace("queue: ", "queue:\u00a0"), "job.yaml:1: there is a no-break space (U+00A0)"],
  [JOB.replace("  - podSpec", "\u00a0\u00a0- podSpec"), "job.yaml:4: there is a no-break space"],
  [JOB.replace("- podSpec", "-\u2003podSpec"), "job.yaml:4: there is a special space (U+2003)"],
  ...[
    "[echo,_hi]",
    "{a:_b}",
    "{a: b,_c: d}",
    "[_a]",
    "[a_]",
    "[a:_b]",
    "{a_: b}",
    '[a,_"b"]',
    "_b",
    "b_",
    "b_# c",
  ].map((value) => [`a: 1\nb: ${value.replace("_", "\u00a0")}\n`, "job.yaml:2: there is a no-break space"]),
  ['{"queue": "a",\u00a0"jobs": []}', /no-break space/],
  [`\`\`\`yaml\n${JOB}\`\`\`\n`, "job.yaml:1: the ``` is a Markdown fence"],
  [`Here is the file\n\n~~~\n${JOB}~~~\n`, "job.yaml:3: the ~~~ is a Markdown fence"],
])("damage from pasting is named (%#)", (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});

test("a script or a value may hold what would be damage elsewhere", () => {
  const [{ tree }] = parseDocuments("a: |\n  ```\n  b:\u00a0c\nd: e\u00a0f # g:\u00a0h\n", "job.yaml");
  expect(tree).toEqual({ a: "```\nb:\u00a0c\n", d: "e\u00a0f" });
});

test("quotes keep a no-break space, and so does prose", () => {
  const [{ tree }] = parseDocuments('a: [b, "\u00a0c", 1\u00a0kg]\nd: note:\u00a0e\n', "job.yaml");
  expect(tree).toEqual({ a: ["b", "\u00a0c", "1\u00a0kg"], d: "note:\u00a0e" });
});

test("a path that is no file says so", async () => {
  await expect(readWorkFile(join(dir, "absent"))).rejects.toThrow("absent: no such file");
  await expect(readWorkFile(dir)).rejects.toThrow("this is a directory");
});

test.each(readdirSync("examples").filter((name) => name.endsWith(".yaml")))(
  "examples/%s reads",
  async (name) => {
    const { queues, jobs } = await readWorkFile(join("examples", name));
    expect(queues.length + jobs.length).toBeGreaterThan(0);
  },
);
