import { register } from "node:module";

process.setSourceMapsEnabled(true);
register("./harness/typescript.mjs", import.meta.url);
await import("./harness/main.ts");
