// `node --import FILE_URL?BUG …` plants the bug in that process's code as it is loaded.
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";
import { plant } from "./planted-bugs.mjs";

if (isMainThread) register(import.meta.url);

export async function load(url, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  if (loaded.format !== "module") return loaded;
  return { ...loaded, source: plant(new URL(import.meta.url).search.slice(1), url, String(loaded.source)) };
}
