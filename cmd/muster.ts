#!/usr/bin/env -S node --
import { createRequire } from "node:module";

type Program = typeof import("./program.js");

// Without the "--", Node takes `run --env-file` for its own option, and reads the file here.
const args = process.argv.slice(2);
const [verb = ""] = args;

// A client's verb has a bundle of the whole program, which loads faster.
const { runBundle }: typeof import("./bundles.js") = createRequire(import.meta.url)("./bundles/_run.cjs");
const bundled = /^[a-z]{1,20}$/.test(verb) ? (runBundle(verb) as Program | undefined) : undefined;
await (bundled ?? (await import("./program.js"))).main(args);
