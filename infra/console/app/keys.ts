import { SECTIONS } from "./pages/all.js";
import { go, hrefTo, hrefWith } from "./route.js";
import { Store } from "./store.js";

export const helpIsOpen = new Store(false);

export const KEY_HELP: Readonly<Record<string, string>> = {
  [`1 to ${SECTIONS.length}`]: "Open a page",
  "j, k": "Next and previous row; Enter opens it",
  x: "Select the row",
  "/": "Filter",
  t: "Type a time",
  n: "Back to now",
  Esc: "Leave a field or a dialog",
  "?": "This help",
};

function focus(selector: string): void {
  const input = document.querySelector<HTMLInputElement>(selector);
  input?.focus();
  input?.select();
}

function moveRow(by: number): void {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + by)]?.querySelector("a")?.focus();
}

const ACTIONS = new Map<string, () => void>([
  ...SECTIONS.map(({ path }, index) => [String(index + 1), () => go(hrefTo(path))] as const),
  ["j", () => moveRow(1)],
  ["k", () => moveRow(-1)],
  ["x", () => document.activeElement?.closest("tr")?.querySelector("input")?.click()],
  ["/", () => focus("main input[type=search]")],
  ["t", () => focus("#time")],
  ["n", () => go(hrefWith({ at: "" }))],
  ["?", () => helpIsOpen.set(true)],
]);

export function onKey(event: KeyboardEvent): void {
  const { target, key } = event;
  if (!(target instanceof HTMLElement) || target.closest("dialog, .shell")) return;
  if (target.matches("select, input:not([type=checkbox], [type=range])")) {
    if (key !== "Escape") return;
    // The browser would empty a search field.
    event.preventDefault();
    target.blur();
    return;
  }
  const action = ACTIONS.get(key);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}
