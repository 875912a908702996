import { register } from "node:module";

register("../../bench/harness/typescript.mjs", import.meta.url);
await import("./main.ts");
