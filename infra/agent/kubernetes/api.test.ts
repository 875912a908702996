import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../testing/bench.js";
import { Api } from "./api.js";

test.each([
  [undefined, 'no current-context; give --kube-context one of "plain", "stale"'],
  ["typo", 'no context "typo"; give --kube-context one of "plain", "stale"'],
  ["stale", 'no cluster "gone", which context "stale" names'],
  ["plain", "use https, or set insecure-skip-tls-verify"],
])("a kubeconfig that cannot be used with the context %s says why", (kubeContext, problem) => {
  const kubeconfig = join(tempDir(), "config");
  const config = {
    clusters: [{ name: "lab", cluster: { server: "http://127.0.0.1:1" } }],
    contexts: [
      { name: "plain", context: { cluster: "lab" } },
      { name: "stale", context: { cluster: "gone" } },
    ],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  expect(() => new Api({ kubeconfig, kubeContext }, new AbortController().signal)).toThrow(problem);
});
