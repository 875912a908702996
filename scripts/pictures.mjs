// Takes screenshots of the console. The lab that they show is in pictures/lab.ts.
import { register } from "node:module";

register("../bench/harness/typescript.mjs", import.meta.url);
await import("./pictures/main.ts");
