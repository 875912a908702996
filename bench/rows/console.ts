// The console's pages in Chromium, on a large cell against a small one that fills the same pages.
import { type Browser, chromium, type Page } from "playwright-core";
import { GPU } from "../../domain/capacity/resources.js";
import type { Muster } from "../../test/support/muster.js";
import type { Bench, Row } from "../harness/bench.js";
import { timed, untilQuiet } from "../harness/figures.js";
import { Fleet } from "../work/fleet.js";
import { createQueues, fillAsOwners, UNREACHED_RATE_LIMIT } from "../work/jobs.js";

const GPUS = 8;
const OWNERS = 20;
const QUEUES = 5;
const WATCH_MS = 3_000;
const CHANGE_MS = 100;

/** Each page, and what shows once its first rows have. */
const PAGES = {
  Queues: ["queues", "tbody tr"],
  "The queues' chart": ["queues?by=owner", ".chart canvas"],
  Jobs: ["jobs", "tbody tr"],
  "A search by name": ["jobs?name=model-7", "tbody tr"],
  "A job set": ["jobs/set?queue=queue-0&set=sweep", ".grid li"],
  "The map": ["nodes", ".gpu.busy"],
  "A node": ["nodes/local/node-7", "tbody tr"],
} as const;

/** Runs in the page. */
function longestFrameMs(watchMs: number): Promise<number> {
  const endMs = performance.now() + watchMs;
  let [lastMs, longestMs] = [performance.now(), 0];
  return new Promise((resolve) => {
    requestAnimationFrame(function frame() {
      const nowMs = performance.now();
      [lastMs, longestMs] = [nowMs, Math.max(longestMs, nowMs - lastMs)];
      if (nowMs < endMs) requestAnimationFrame(frame);
      else resolve(longestMs);
    });
  });
}

interface Cell {
  readonly muster: Muster;
  readonly fleet: Fleet;
  readonly page: Page;
}

/** Every GPU is held, and the other jobs wait. Each queue's jobs are one job set. */
async function cellOf(bench: Bench, browser: Browser, jobs: number, nodes: number): Promise<Cell> {
  const muster = await bench.muster({ args: UNREACHED_RATE_LIMIT });
  const queues = await createQueues(muster, QUEUES);
  await fillAsOwners(muster, OWNERS, jobs, (owner, index) => {
    const requests = { cpu: String(1 + (owner % 4)), memory: `${1 + (index % 4)}Gi`, [GPU]: "1" };
    const pods = [{ containers: [{ name: "main", command: ["true"] }], requests, deadlineSeconds: 7_200 }];
    return { queue: queues[owner % QUEUES], jobSet: "sweep", spec: { name: `model-${index % 50}`, pods } };
  });
  const fleet = new Fleet(muster, { nodes, cpus: 64, gpus: GPUS, finishes: false });
  bench.defer(() => fleet.close());
  await fleet.until("assigned", nodes * GPUS);
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(`${muster.url}/console/#token=${muster.token}`);
  await page.locator("tbody tr").first().waitFor();
  await page.goto("about:blank");
  await untilQuiet(muster.server.pid);
  bench.say(`${jobs} jobs are on ${nodes} nodes`);
  return { muster, fleet, page };
}

async function visit<Result>(
  { muster, page }: Cell,
  [path, firstRows]: readonly [string, string],
  measure: (loadMs: number) => Promise<Result>,
): Promise<Result> {
  const loadMs = await timed(async () => {
    await page.goto(`${muster.url}/console/${path}`);
    await page.waitForSelector(firstRows);
  });
  return measure(loadMs).finally(() => page.goto("about:blank"));
}

async function longestFrameWhileBusy({ fleet, page }: Cell): Promise<number> {
  const before = fleet.finished;
  const changes = setInterval(() => void fleet.replaceOne(), CHANGE_MS);
  const longestMs = await page.evaluate(longestFrameMs, WATCH_MS).finally(() => clearInterval(changes));
  if (fleet.finished === before) throw new Error("no job ended while the page was watched");
  return longestMs;
}

export const row: Row = {
  async run(bench) {
    const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
    bench.defer(() => browser.close());
    const small = await cellOf(bench, browser, 10_000, 50);
    const large = await cellOf(bench, browser, bench.size(20_000, 100_000), bench.size(100, 1_000));
    const compare = (title: string, once: (cell: Cell) => Promise<number>): Promise<void> =>
      bench.compare({
        ...{ title, unit: "ms", goals: { "a small cell": { atMost: 2 } } },
        sides: { Muster: () => once(large), "a small cell": () => once(small) },
      });
    for (const [name, target] of Object.entries(PAGES)) {
      await compare(`${name}: first rows`, (cell) => visit(cell, target, async (loadMs) => loadMs));
      await compare(`${name}: longest frame`, (cell) =>
        visit(cell, target, () => longestFrameWhileBusy(cell)),
      );
    }
  },
};
