import { expect, test } from "vitest";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import { explainWait } from "../workflows/explaining/explain.js";
import { World } from "../workflows/testing/world.js";

test("a job with a directory waits for a node that can take it, and one with an environment does not", () => {
  const world = new World();
  const submit = (kind) => world.submit({ spec: { payloads: [{ kind, id: "0".repeat(64) }] } });
  const rejections = (id) => explainWait(world.state, id, world.nowMs)?.rejections;
  world.addNode("old", 8);
  const [directory, environment] = [submit(PayloadKind.DIRECTORY), submit(PayloadKind.ENVIRONMENT)];
  expect([rejections(directory), rejections(environment)]).toMatchObject([[{ filter: "files" }], undefined]);
  world.addNode("new", 8, { takesFiles: true });
  expect(rejections(directory)).toBeUndefined();
});
