// The console in a real Chromium.
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import type { Muster } from "./muster.js";

/** One browser for the tests of the enclosing suite. */
export function useConsole(muster: Muster) {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  });
  afterAll(() => browser?.close());

  /** A new visitor. An uncaught error, or a breach of the content policy, in any of its tabs fails the test. */
  async function visit(url: string, options?: BrowserContextOptions): Promise<Page> {
    const context = await browser.newContext(options);
    const errors: string[] = [];
    context.setDefaultTimeout(40_000);
    context.on("weberror", (error) => errors.push(String(error.error())));
    context.on(
      "console",
      (message) => message.text().includes("Content Security Policy") && errors.push(message.text()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(new URL(url, muster.url).href);
    return page;
  }

  const linkTo = (path: string, token = muster.token) => `${muster.url}/console/${path}#token=${token}`;
  const open = (path: string, token?: string, options?: BrowserContextOptions) =>
    visit(linkTo(path, token), options);
  const overTls = (link: string) => visit(link.replace("http:", "https:"), { ignoreHTTPSErrors: true });
  return { visit, linkTo, open, overTls };
}

/** It shares the visitor's storage and connections. */
export async function newTab(beside: Page, url: string): Promise<Page> {
  const tab = await beside.context().newPage();
  await tab.goto(url);
  return tab;
}

export const named = (name: string, more = {}) => ({ spec: { name, ...more } });

export const rowOf = (page: Page, name: string, state = "") =>
  page.getByRole("row").filter({ hasText: name }).filter({ hasText: state });

/** Waits until the top bar says this. */
export const status = (page: Page, text: string) => page.getByLabel("Connection").getByText(text).waitFor();
