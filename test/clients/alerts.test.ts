import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, useMuster } from "../support/muster.js";

const muster = useMuster();
const RULES = join(ROOT, "deploy/monitoring/alerts.yaml");
const dashboard = readFileSync(join(ROOT, "deploy/monitoring/dashboard.json"), "utf8");

function promtool(verb, content) {
  writeFileSync(muster.path("input.yaml"), JSON.stringify(content));
  return execFileSync("promtool", [verb, "rules", muster.path("input.yaml")], { encoding: "utf8" });
}

test("the alert for a silent node goes on once the node is lost, and ends when it is removed", () => {
  const series = (state, values) => ({ series: `muster_nodes{cluster="lab",state="${state}"}`, values });
  const firing = {
    exp_labels: { cluster: "lab", severity: "critical" },
    exp_annotations: { summary: "Cluster lab has a node that is silent or lost. See muster node list." },
  };
  const at = (minute, ...exp_alerts) => ({
    eval_time: `${minute}m`,
    alertname: "MusterNodeDown",
    exp_alerts,
  });
  const input_series = [series("silent", "1 1 stale"), series("lost", "_ _ 1x20 stale")];
  const tests = [{ interval: "1m", input_series, alert_rule_test: [at(2, firing), at(20, firing), at(25)] }];
  expect(promtool("test", { rule_files: [RULES], tests })).toContain("SUCCESS");
});

test("the dashboard's queries parse, and they and the rules name only metrics that exist", async () => {
  const rules = JSON.parse(dashboard).panels.map(({ id, targets }) => ({
    record: `panel_${id}`,
    expr: targets[0].expr,
  }));
  expect(promtool("check", { groups: [{ name: "panels", rules }] })).toContain("SUCCESS: 9 rules");
  const headers = { authorization: `Bearer ${muster.token}` };
  const scraped = await (await fetch(`${muster.url}/metrics`, { headers })).text();
  for (const name of new Set((dashboard + readFileSync(RULES, "utf8")).match(/muster_\w+/g)))
    expect(scraped).toContain(`# TYPE ${name.replace(/_bucket$/, "")} `);
});
