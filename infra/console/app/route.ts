// All that a page shows is in its URL, so that a link shows the same to someone else.
import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Moment, MomentSchema } from "../../../gen/muster/v1/moment_pb.js";
import { timeOf } from "../../client/times.js";
import { Store, useStore } from "./store.js";

const BASE = "/console/";

type Params = Readonly<Record<string, string | undefined>>;

const here = new Store(new URL(location.href));

/** A page is short while its rows load, so its place is sought again each time that it grows. */
function returnTo(top: number): void {
  seeking.abort();
  seeking = new AbortController();
  const growth = new ResizeObserver(() => scrollTo(0, top));
  growth.observe(document.body);
  seeking.signal.addEventListener("abort", () => growth.disconnect());
  for (const input of ["wheel", "pointerdown", "keydown"])
    addEventListener(input, () => seeking.abort(), { signal: seeking.signal, passive: true });
}

function notePlace(): void {
  if (seeking.signal.aborted) history.replaceState({ top: scrollY }, "");
}

let seeking = new AbortController();
seeking.abort();
history.scrollRestoration = "manual";
if (history.state?.top) returnTo(history.state.top);
addEventListener("scrollend", notePlace);
addEventListener("popstate", ({ state }) => {
  here.set(new URL(location.href));
  returnTo(state?.top ?? 0);
});

export function go(href: string, replace = false): void {
  const [from, to] = [here.value, new URL(href, location.href)];
  seeking.abort();
  notePlace();
  history[replace ? "replaceState" : "pushState"](null, "", href);
  here.set(to);
  if (to.pathname !== from.pathname || to.searchParams.get("page") !== from.searchParams.get("page"))
    scrollTo(0, 0);
}

function withQuery(path: string, params: Params): string {
  const query = new URLSearchParams(
    Object.entries(params).filter((pair): pair is [string, string] => Boolean(pair[1])),
  );
  return query.size > 0 ? `${path}?${query}` : path;
}

/** A link to another page, at the same moment. */
export function hrefTo(page: string, id = "", params: Params = {}): string {
  const at = here.value.searchParams.get("at") ?? undefined;
  return withQuery(`${BASE}${page}${id && `/${encodeURIComponent(id).replaceAll("%2F", "/")}`}`, {
    at,
    ...params,
  });
}

/** A link to this page with other parameters. Unless they name one, it starts from the first page of rows. */
export function hrefWith(params: Params): string {
  return withQuery(here.value.pathname, {
    ...Object.fromEntries(here.value.searchParams),
    page: "",
    back: "",
    ...params,
  });
}

export interface Route {
  readonly page: string;
  readonly id: string;
  /** Changes whenever anything else here does. */
  readonly key: string;
  /** Undefined for the present. */
  readonly at: Moment | undefined;
  param(name: string): string;
}

/** A position, or a time. Undefined if the text is neither. */
export function momentOf(text: string): Moment | undefined {
  if (/^\d{1,15}$/.test(text)) return create(MomentSchema, { at: { case: "position", value: BigInt(text) } });
  const ms = timeOf(text);
  return ms === undefined
    ? undefined
    : create(MomentSchema, { at: { case: "time", value: timestampFromMs(ms) } });
}

export function useRoute(): Route {
  const { pathname, search, searchParams } = useStore(here);
  const [page = "", ...rest] = pathname.slice(BASE.length).split("/");
  // Unlike decodeURIComponent, this takes a stray percent sign.
  const id = new URLSearchParams(`id=${rest.join("/").replace(/[+&]/g, encodeURIComponent)}`).get("id") ?? "";
  const param = (name: string): string => searchParams.get(name) ?? "";
  return { page: page || "queues", id, key: pathname + search, at: momentOf(param("at")), param };
}

/** Plain links change the page without loading it again. */
export function followLink(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link?.getAttribute("href")?.startsWith(BASE)) return;
  if (event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
}
