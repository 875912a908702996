// A bundle of its own, which only a page with a terminal loads. It imports nothing else of the console's.
import { FitAddon } from "@xterm/addon-fit";
import { type ISearchResultChangeEvent, SearchAddon } from "@xterm/addon-search";
import { type IFunctionIdentifier, Terminal } from "@xterm/xterm";

/** The content policy forbids `<style>`, so the bundler has xterm.js make this in its place. */
class AdoptedStyle extends HTMLElement {
  readonly #sheet = new CSSStyleSheet();

  override set textContent(css: string) {
    this.#sheet.replaceSync(css);
  }

  connectedCallback(): void {
    document.adoptedStyleSheets.push(this.#sheet);
  }

  disconnectedCallback(): void {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.#sheet);
  }
}
customElements.define("adopted-style", AdoptedStyle);

const THEME = {
  ...{ background: "#12151d", foreground: "#d8dce6", selectionBackground: "#4f5bd5aa" },
  ...{ red: "#ff858c", green: "#4ccfa0", yellow: "#ecb552", blue: "#74abff", magenta: "#c99cf2" },
  ...{ cyan: "#5cc9de", black: "#3a4152", brightBlack: "#949cad" },
};
const MATCHES = {
  ...{ matchBackground: "#6b5316", matchOverviewRuler: "#6b5316" },
  ...{ activeMatchBorder: "#ecb552", activeMatchColorOverviewRuler: "#ecb552" },
};

/** A terminal would answer these on its input. */
const QUERIES: readonly IFunctionIdentifier[] = [
  { final: "c" },
  { prefix: ">", final: "c" },
  { final: "n" },
  { prefix: "?", final: "n" },
  { intermediates: "$", final: "p" },
  { prefix: "?", intermediates: "$", final: "p" },
];
/** Links, and the commands that set or ask for colours. Nothing handles those for the title and clipboard. */
const SYSTEM_COMMANDS = [4, 8, 10, 11, 12];
const FOCUS_REPORTS = ["\x1b[I", "\x1b[O"];
const REVERSE_WRAP = 45;
const ERASE_SCROLLBACK = 3;

const ignored = (): boolean => true;

export type Matches = ISearchResultChangeEvent;

/** A terminal for a job's bytes, which can draw on it and do nothing else. */
export class Screen {
  readonly #terminal: Terminal;
  readonly #search = new SearchAddon();
  readonly #resizing: ResizeObserver;

  constructor(holder: HTMLElement, scrollback: number) {
    const terminal = new Terminal({
      ...{ scrollback, theme: THEME, fontSize: 12.5, lineHeight: 1.25, reflowCursorLine: true },
      fontFamily: getComputedStyle(holder).getPropertyValue("--mono"),
      // The search's highlights need it.
      allowProposedApi: true,
      logLevel: "off",
    });
    this.#terminal = terminal;
    for (const query of QUERIES) terminal.parser.registerCsiHandler(query, ignored);
    for (const command of SYSTEM_COMMANDS) terminal.parser.registerOscHandler(command, ignored);
    terminal.parser.registerDcsHandler({ intermediates: "$", final: "q" }, ignored);
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.loadAddon(this.#search);
    terminal.open(holder);
    fit.fit();
    this.#resizing = new ResizeObserver(() => fit.fit());
    this.#resizing.observe(holder);
    this.#scrollByTouch();
  }

  get size(): { columns: number; rows: number } {
    return { columns: this.#terminal.cols, rows: this.#terminal.rows };
  }

  get isFull(): boolean {
    return this.#terminal.buffer.active.baseY === this.#terminal.options.scrollback;
  }

  /** Someone has scrolled up, selected text or found some. */
  get isBeingRead(): boolean {
    const { viewportY, baseY } = this.#terminal.buffer.active;
    return viewportY < baseY || this.#terminal.hasSelection();
  }

  /** Makes it a log: keys only scroll, and no sequence hides what came before or takes the mouse. */
  showLog(): void {
    const terminal = this.#terminal;
    const { parser } = terminal;
    terminal.options = { disableStdin: true, convertEol: true, scrollOnEraseInDisplay: true };
    this.clear();
    parser.registerCsiHandler({ prefix: "?", final: "h" }, (modes) => `${modes}` !== `${REVERSE_WRAP}`);
    parser.registerCsiHandler({ prefix: "?", final: "l" }, (modes) => `${modes}` !== "25");
    for (const prefix of [undefined, "?"])
      parser.registerCsiHandler({ prefix, final: "J" }, ([what]) => what === ERASE_SCROLLBACK);
    parser.registerCsiHandler({ final: "r" }, ignored);
    parser.registerCsiHandler({ intermediates: "!", final: "p" }, ignored);
    parser.registerEscHandler({ final: "c" }, ignored);
    const scrolls: Record<string, () => void> = {
      ArrowUp: () => terminal.scrollLines(-1),
      ArrowDown: () => terminal.scrollLines(1),
      PageUp: () => terminal.scrollPages(-1),
      PageDown: () => terminal.scrollPages(1),
      Home: () => terminal.scrollToTop(),
      End: () => this.goToEnd(),
    };
    terminal.attachCustomKeyEventHandler((event) => {
      const scroll = event.type === "keydown" ? scrolls[event.key] : undefined;
      if (scroll) event.preventDefault();
      scroll?.();
      return false;
    });
    // A phone would open its keyboard.
    terminal.textarea?.setAttribute("inputmode", "none");
  }

  /** Of a log. The cursor is hidden, and a backspace may cross a wrap, which `LogText` relies on. */
  clear(): void {
    this.#terminal.reset();
    this.#terminal.write(`\x1b[?${REVERSE_WRAP}h\x1b[?25l`);
  }

  /** Makes it a shell. `onInput` gets what the person types, pastes and clicks. */
  showShell(onInput: (text: string) => void, onResize: () => void): void {
    const terminal = this.#terminal;
    terminal.onData((text) => FOCUS_REPORTS.includes(text) || onInput(text));
    terminal.onResize(onResize);
    // With text selected, the browser copies it.
    terminal.attachCustomKeyEventHandler(
      ({ ctrlKey, key }) => !(ctrlKey && key === "c" && terminal.hasSelection()),
    );
    terminal.focus();
  }

  /** Resolves once it has been taken in. */
  write(data: string | Uint8Array): Promise<void> {
    return new Promise((resolve) => this.#terminal.write(data, resolve));
  }

  /** Empty text ends the search. */
  find(text: string, step: "typed" | "next" | "previous"): void {
    const options = { decorations: MATCHES, incremental: step === "typed" };
    if (step === "previous") this.#search.findPrevious(text, options);
    else this.#search.findNext(text, options);
  }

  onMatches(listener: (matches: Matches) => void): void {
    this.#search.onDidChangeResults(listener);
  }

  goToEnd(): void {
    this.#search.clearDecorations();
    this.#terminal.clearSelection();
    this.#terminal.scrollToBottom();
  }

  close(): void {
    this.#resizing.disconnect();
    this.#terminal.dispose();
  }

  /** xterm.js 6.0 does not. At either end, the page scrolls instead. */
  #scrollByTouch(): void {
    const terminal = this.#terminal;
    let fromY = 0;
    const onTouch = (event: TouchEvent): void => {
      const y = event.touches[0]?.clientY ?? 0;
      if (event.type === "touchstart") fromY = y;
      const { viewportY, baseY } = terminal.buffer.active;
      if (y === fromY || viewportY === (y > fromY ? 0 : baseY)) return;
      event.preventDefault();
      const rowPixels = (terminal.element?.clientHeight ?? 0) / terminal.rows;
      const rows = Math.trunc((fromY - y) / rowPixels);
      terminal.scrollLines(rows);
      fromY -= rows * rowPixels;
    };
    for (const type of ["touchstart", "touchmove"] as const)
      terminal.element?.addEventListener(type, onTouch, { passive: false });
  }
}
