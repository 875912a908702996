import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import { AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { fromGoJson } from "../../formats/kubernetes/json-read.js";
import { toPod } from "../../formats/kubernetes/pod.js";
import { parseRight } from "./allowances.js";
import { checkAssignment, podManifest } from "./manifest.js";
import { BEYOND_BASELINE, BORROWED, ORDINARY, podWith } from "./testing/pods.js";

const assigned = (podSpec, more = {}) =>
  create(AssignmentSchema, { pod: toPod(fromGoJson(PodSpecSchema, podSpec, ""), ""), spec: {}, ...more });
const check =
  (assignment, ...allowed) =>
  () =>
    checkAssignment(assignment, allowed.map(parseRight));

test.each([...BEYOND_BASELINE, ...BORROWED])("%s is for admins, unless it is allowed (%#)", (right, spec) => {
  const [kind, value] = right.split("=");
  const refusal = `unless the agent has --allow ${right}`;
  expect(check(assigned(spec))).toThrow(refusal);
  expect(check(assigned(spec), "namespace", ...(value ? [`${kind}=other`] : []))).toThrow(refusal);
  for (const allowed of [right, kind]) expect(check(assigned(spec), allowed)).not.toThrow();
  expect(check(assigned(spec, { byAdmin: true }))).not.toThrow();
});

test.each(ORDINARY)("an ordinary pod needs no allowance (%#)", (spec) => {
  expect(check(assigned(spec))).not.toThrow();
});

test.each([
  ["namespace=ml", { namespace: "ml" }],
  [
    "appArmorProfile",
    { annotations: { "container.apparmor.security.beta.kubernetes.io/main": "unconfined" } },
  ],
  ["ingressSnippet", { exposures: [{ annotations: { "nginx.ingress.kubernetes.io/server-snippet": "#" } }] }],
])("%s is judged in the rest of the job", (right, spec) => {
  expect(check(assigned(podWith(), { spec }))).toThrow(`--allow ${right}`);
  expect(check(assigned(podWith(), { spec }), right)).not.toThrow();
});

test("an allowed host path does not cover what is below it", () => {
  const spec = podWith({ volumes: [{ name: "v", hostPath: { path: "/data/link" } }] });
  expect(check(assigned(spec), "hostPath=/data")).toThrow("--allow hostPath=/data/link");
});

test("a pod may not take more than it was placed for", () => {
  const assignment = assigned(podWith({}, { resources: { limits: { "nvidia.com/gpu": "8" } } }));
  assignment.pod.requests = { cpu: "1" };
  expect(check(assignment)).toThrow("more resources than its requests");
});

test("a user's pod gets no token and no GPU that it did not ask for", () => {
  const given = (assignment, ...allowed) => {
    const { spec } = podManifest(assignment, { agentId: "a", allow: allowed.map(parseRight) }).pod;
    return [spec.automountServiceAccountToken, spec.containers[0].env.map(({ value }) => value)];
  };
  const withGpu = podWith({}, { resources: { limits: { "nvidia.com/gpu": "1" } } });
  expect(given(assigned(podWith()))).toEqual([false, ["void"]]);
  expect(given(assigned(withGpu), "serviceAccount=default")).toEqual([undefined, []]);
  expect(given(assigned(podWith(), { byAdmin: true }))).toEqual([undefined, []]);
});

test("a pod that came through Armada's API has Armada's labels", () => {
  const assignment = assigned(podWith(), {
    ref: { jobId: "j" },
    env: [{ name: "ARMADA_JOB_ID", value: "j" }],
  });
  const { labels } = podManifest(assignment, { agentId: "a" }).pod.metadata;
  expect(labels).toMatchObject({ armada_job_id: "j", armada_pod_number: "0" });
});

test.each([
  ["hostpth", 'did you mean "hostPath"'],
  ["privileged=false", "takes no value"],
  ["secret=", "write secret=NAME"],
])("--allow %s is refused", (text, reason) => expect(() => parseRight(text)).toThrow(reason));
