import { join } from "node:path";
import { Command } from "commander";
import { chromium } from "playwright-core";
import { wholeNumber } from "../../cmd/support/options/parsers.js";
import { ROOT } from "../../test/support/muster.js";
import { Lab } from "./lab.js";
import { photographTerminal } from "./terminal.js";

const FOLDER = join(ROOT, ".cache/pictures");
const VIEWPORTS = { wide: { width: 1360, height: 800 }, narrow: { width: 390, height: 800 } };
const SETTLE_MS = 700;

const program = new Command("npm run pictures --")
  .description("Run a small lab, and photograph each page of its console into .cache/pictures.")
  .argument("[page...]", "only these, and not docs/console.png")
  .option("--seconds <n>", "how long the lab works first", wholeNumber(10, 3600), 120)
  .parse();

const lab = await Lab.open();
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
try {
  const pages = await lab.work(program.opts().seconds);
  const wanted = Object.entries(pages).filter(
    ([name]) => program.args.length === 0 || program.args.includes(name),
  );
  const page = await browser.newPage({ viewport: VIEWPORTS.wide });
  page.on("pageerror", (error) => console.error(`${page.url()}: ${error.stack}`));
  await page.goto(`${lab.muster.url}/console/#token=${lab.viewerToken}`);
  await page.getByRole("heading", { name: "Queues" }).waitFor();

  async function show(path: string): Promise<void> {
    await page.goto(`${lab.muster.url}/console/${path}`);
    await page.getByRole("heading", { level: 1 }).waitFor();
    await page.locator("main:not(:has(.loading))").waitFor();
  }

  if (program.args.length === 0) {
    await show(pages.nodes);
    await page.screenshot({ path: join(ROOT, "docs/console.png") });
  }
  for (const [name, path] of wanted) {
    await show(path);
    for (const [size, viewport] of Object.entries(VIEWPORTS)) {
      await page.setViewportSize(viewport);
      await page.waitForTimeout(SETTLE_MS);
      for (const colorScheme of ["dark", "light"] as const) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(FOLDER, `${name}-${size}-${colorScheme}.png`), fullPage: true });
      }
    }
  }
  if (program.args.length === 0 || program.args.includes("terminal"))
    await photographTerminal(browser, lab, join(ROOT, "docs/terminal.png"));
  console.log(`Wrote ${4 * wanted.length} pictures to ${FOLDER}`);
} finally {
  await browser.close();
  await lab.close();
}
