// Bugs that the simulator and the fault test's checker must catch. They are edits to a copy of the code,
// which fit both the TypeScript and what it compiles to: the product has no switch for them.
export const BUGS = {
  "reply-before-commit": {
    file: "infra/engine/term",
    from: "this.#outbox.add(events, settle);",
    // Only for jobs: the other doors' set-up reads its own writes, and would fail before the checker runs.
    to: 'this.#outbox.add(events, settle); if (events[0]?.area.case === "jobs") settle();',
  },
  "skipped-gap-check": {
    file: "infra/log/chain",
    from: "if (offset === tip.offset)",
    to: "if (offset >= tip.offset)",
  },
  "follower-reads-without-catching-up": {
    file: "infra/engine/engine",
    from: "await follower.catchUp().catch(",
    to: "await Promise.resolve().catch(",
  },
  "writer-reads-without-looking": {
    file: "infra/engine/term",
    from: "won: await log.endsAt(this.head)",
    to: "won: true",
  },
  "clock-believed-at-once": {
    file: "infra/engine/clock",
    from: "steadyMs - this.#jump.sinceMs < DOUBT_MS",
    to: "false",
  },
  "damage-is-tried-again": {
    file: "infra/engine/engine",
    from: "[LogDamaged, UnknownEvent,",
    to: "[UnknownEvent,",
  },
  "held-device-given-again": {
    file: "domain/capacity/devices",
    from: "!held.has(device) && !taken.has(device)",
    to: "!taken.has(device)",
  },
  "sick-device-given": {
    file: "domain/capacity/devices",
    from: " && !isOut(node, device))",
    to: ")",
  },
  "owners-limit-ignored": {
    file: "domain/jobs/limits",
    from: '...listLimits("owner", config.userLimits),',
    to: "",
  },
  "resume-not-counted": {
    file: "domain/jobs/evolve-runs",
    from: "if (used)",
    to: 'if (used && used !== "resumes")',
  },
  "payload-not-looked-for": {
    file: "infra/effects/payload-keeper",
    from: "if (chunks === 0)",
    to: "if (false)",
  },
  "needed-payload-deleted": {
    file: "projections/queries/payloads",
    from: "return Number.POSITIVE_INFINITY",
    to: "return 0",
  },
  "old-copy-trusted": {
    file: "infra/effects/payload-keeper",
    from: "count === 0 || untilMs[0] !== Number.POSITIVE_INFINITY",
    to: "count === 0",
  },
};

/** The file's text, with the bug if it belongs there. */
export function plant(name, path, text) {
  if (!BUGS[name]) throw new Error(`The bugs are ${Object.keys(BUGS).join(", ")}`);
  const { file, from, to } = BUGS[name];
  if (!path.replace(/\.[jt]s$/, "").endsWith(file)) return text;
  if (!text.includes(from)) throw new Error(`The bug ${name} no longer fits ${path}`);
  return text.replace(from, to);
}
