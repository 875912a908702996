import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Role } from "../../gen/muster/v1/access_pb.js";
import { QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import { CreateTokenRequestSchema } from "../../gen/muster/v1/token_service_pb.js";
import { Refusal } from "../refusal.js";
import { Random } from "../workflows/testing/area.js";
import { World } from "../workflows/testing/world.js";
import { isAllowed, VERBS } from "./permissions.js";
import { hashSecret } from "./secret.js";
import { simulatedAccess } from "./testing/simulated.js";
import { callerWith, createToken, lapseOf, revokeTokens } from "./tokens.js";

function issue(world: World, fields, caller = undefined) {
  const request = create(CreateTokenRequestSchema, fields);
  return world.run(
    ({ access }, context) => createToken(access, context, request, hashSecret(context.newId())),
    caller,
  );
}

test.each([
  [{ user: "" }, "user: is required"],
  [{ user: "Admin" }, "a name that the server uses itself"],
  [{ user: "agent:local/node" }, "may have only letters"],
  [{ user: "-rf" }, "may have only letters"],
  [{ user: "ada", groups: ["a\nb"] }, "groups[0]"],
  [{ user: "ada", role: Role.AGENT }, "cluster: is required"],
  [{ user: "ada", cluster: "east" }, "only an agent's token"],
  [{ user: "ada", role: 9 }, "9 is not a role"],
  [{ user: "ada", lifetime: { nanos: -1 } }, "from zero to 200 years"],
])("a token with %j is refused", (fields, cause) => {
  expect(() => issue(new World(), fields)).toThrow(cause);
});

test("a token holds until the moment that it expires", () => {
  const world = new World();
  const token = issue(world, { user: "ada", lifetime: { seconds: 60n } });
  expect(lapseOf(token, world.nowMs + 59_999)).toBeUndefined();
  expect(lapseOf(token, world.nowMs + 60_000)).toContain("expired");
});

test("a user revokes their own tokens alone, and creates none", () => {
  const world = new World();
  const [own, other] = [issue(world, { user: "ada" }), issue(world, { user: "bo" })];
  const revoke = (which) =>
    world.run(({ access }, context) => revokeTokens(access, context, { which }), callerWith(own));
  expect(() => issue(world, { user: "ada" }, callerWith(own))).toThrow("only an admin");
  expect(() => revoke({ case: "id", value: other.id })).toThrow("only an admin");
  expect(() => revoke({ case: "user", value: "bo" })).toThrow("only an admin");
  revoke({ case: "user", value: "ada" });
  expect([...world.state.access.tokens.keys()]).toEqual([other.id]);
});

test("any commands leave sound tokens, which a replay gives again", () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      const [world, random] = [new World(), new Random(seed)];
      for (let step = 0; step < 20; step++) {
        try {
          world.run((state, context) => simulatedAccess.command(state, context, random));
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
        }
        simulatedAccess.check(world.state);
      }
      expect(world.replayed().access).toEqual(world.state.access);
    }),
    { numRuns: 30 },
  );
});

test("a grant gives its verbs to its subjects, and nothing to anyone else or to an agent", () => {
  const name = fc.constantFrom("ada", "ops", "everyone");
  const subject = fc.record({ kind: fc.constantFrom("User", "Group"), name });
  fc.assert(
    fc.property(subject, fc.subarray([...VERBS]), fc.constantFrom(...VERBS), (granted, verbs, verb) => {
      const queue = create(QueueSchema, { permissions: [{ subjects: [granted], verbs }] });
      const ada = { user: "ada", groups: ["ops"], role: "user" };
      const isMeant = ["User ada", "Group ops", "Group everyone"].includes(`${granted.kind} ${granted.name}`);
      expect(isAllowed(ada, queue, verb, "bo")).toBe(isMeant && verbs.includes(verb));
      expect(isAllowed({ ...ada, role: "agent" }, queue, verb, "ada")).toBe(false);
    }),
  );
});
