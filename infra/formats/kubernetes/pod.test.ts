import { fromBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseResources } from "../../../domain/capacity/resources.js";
import { PodSpecSchema } from "../../../gen/k8s.io/core/pod_pb.js";
import { toPod } from "./pod.js";
import { readPodSpec } from "./testing/pod-json.js";

const main = { name: "main" };
const pod = (json) => toPod(readPodSpec({ containers: [main], ...json }), "pod");
const asking = (requests, more = {}) => ({ name: "c", resources: { requests }, ...more });
const requiring = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});

test("a pod holds the most that its containers need at any one moment", () => {
  const cpus = fc.integer({ min: 1, max: 9000 });
  const inits = fc.array(fc.record({ cpu: cpus, sidecar: fc.boolean() }), { maxLength: 5 });
  fc.assert(
    fc.property(inits, fc.array(cpus, { minLength: 1, maxLength: 4 }), cpus, (inits, mains, overhead) => {
      const sum = (amounts) => amounts.reduce((total, each) => total + each, 0);
      const sidecars = (count) => sum(inits.slice(0, count).map(({ cpu, sidecar }) => (sidecar ? cpu : 0)));
      const moments = [
        ...inits.map(({ cpu }, index) => sidecars(index) + cpu),
        sidecars(inits.length) + sum(mains),
      ];
      const { requests } = pod({
        initContainers: inits.map(({ cpu, sidecar }) =>
          asking({ cpu: `${cpu}m` }, sidecar && { restartPolicy: "Always" }),
        ),
        containers: mains.map((cpu) => asking({ cpu: `${cpu}m` })),
        overhead: { cpu: `${overhead}m` },
      });
      expect(parseResources(requests, "").get("cpu")).toBe(BigInt(Math.max(...moments) + overhead));
    }),
  );
});

test.each([
  [{}, { cpu: "1" }],
  [{ requests: { cpu: 0 } }, { cpu: "0" }],
  [{ limits: { "nvidia.com/gpu": 2 } }, { cpu: "1", "nvidia.com/gpu": "2" }],
  [
    { requests: { cpu: 0.25, memory: "0.25Gi" }, limits: { cpu: "250m" } },
    { cpu: "250m", memory: "256Mi" },
  ],
])("the resources %j ask for %j", (resources, requests) => {
  expect(pod({ containers: [{ ...main, resources }] }).requests).toEqual(requests);
});

test("placement rules carry over", () => {
  const term = {
    matchExpressions: [{ key: "zone", operator: "In", values: ["a"] }],
    matchFields: [{ key: "metadata.name", operator: "NotIn", values: ["n2"] }],
  };
  const tolerations = [{ key: "gpu", operator: "Exists", effect: "NoSchedule" }];
  expect(
    pod({ nodeName: "n1", nodeSelector: { disk: "ssd" }, tolerations, ...requiring(term) }),
  ).toMatchObject({
    nodeSelector: { disk: "ssd", "kubernetes.io/hostname": "n1" },
    tolerations: [{ key: "gpu", anyValue: true, effect: "NoSchedule" }],
    nodeAffinity: [{ requirements: [{ key: "zone" }, { key: "kubernetes.io/hostname", operator: "NotIn" }] }],
  });
});

test("a grace period of 0 differs from none", () => {
  expect([pod({}).graceSeconds, pod({ terminationGracePeriodSeconds: 0 }).graceSeconds]).toEqual([
    undefined,
    0,
  ]);
});

test("what only Kubernetes can do is named, and kept in the encoded spec", () => {
  const container = {
    ...main,
    env: [{ name: "KEY", valueFrom: { secretKeyRef: { name: "s3", key: "id" } } }],
    envFrom: [{ configMapRef: { name: "site" } }],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    securityContext: { runAsUser: 1000 },
  };
  const json = {
    containers: [container],
    volumes: [{ name: "data", emptyDir: {} }],
    restartPolicy: "OnFailure",
  };
  const { needsKubernetes, kubernetesOnly, kubernetesSpec, containers } = pod(json);
  expect(needsKubernetes).toEqual(['volume "data"', 'config map "site"', 'secret "s3" for variable "KEY"']);
  expect(kubernetesOnly).toEqual(["restartPolicy", "securityContext"]);
  expect(containers[0].env).toEqual([]);
  expect(fromBinary(PodSpecSchema, kubernetesSpec)).toEqual(readPodSpec(json));
  expect(pod({ restartPolicy: "Never" })).toMatchObject({ needsKubernetes: [], kubernetesOnly: [] });
});

test.each([
  [{ containers: [] }, "pod.containers: a pod needs at least one container"],
  [{ initContainers: [{}] }, "pod.initContainers[0].name: a container needs a name"],
  [{ containers: [asking({ cpu: -1 })] }, 'resources.requests.cpu: "-1" is negative'],
  [
    { containers: [{ ...main, resources: { requests: { cpu: 2 }, limits: { cpu: 1 } } }] },
    "pod.containers[0].resources.limits.cpu: the limit (1) must equal the request (2)",
  ],
  [
    { containers: [{ ...main, ports: [{ containerPort: 80 }, { containerPort: 80 }] }] },
    "80/TCP is declared twice",
  ],
  [{ containers: [{ ...main, ports: [{}] }] }, "ports[0].containerPort: a port is from 1 to 65535, not 0"],
  [{ activeDeadlineSeconds: -1 }, "pod.activeDeadlineSeconds: -1 is not between 0 and"],
  [{ tolerations: [{ operator: "exists" }] }, 'operator: unknown value "exists"; did you mean "Exists"?'],
  [requiring({}), "nodeSelectorTerms[0]: an empty term matches no node"],
])("%j is refused", (json, message) => {
  expect(() => pod(json)).toThrow(message);
});
