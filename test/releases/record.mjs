import { register } from "node:module";

register("../../bench/harness/typescript.mjs", import.meta.url);
await import("./record.ts");
