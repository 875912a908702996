import { existsSync, readFileSync } from "node:fs";

// Tests run this file from infra/, and everything else from dist/infra/.
const beside = new URL("../package.json", import.meta.url);
const manifest = existsSync(beside) ? beside : new URL("../../package.json", import.meta.url);

export const VERSION: string = JSON.parse(readFileSync(manifest, "utf8")).version;
