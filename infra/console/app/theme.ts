import { Store } from "./store.js";

const KEY = "muster.theme";
const THEMES = ["system", "light", "dark"];

export const theme = new Store(THEMES.find((each) => each === localStorage.getItem(KEY)) ?? "system");
document.documentElement.dataset.theme = theme.value;

export function nextTheme(): void {
  theme.set(THEMES[THEMES.indexOf(theme.value) + 1] ?? "system");
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem(KEY, theme.value);
}
