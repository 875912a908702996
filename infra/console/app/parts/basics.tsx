import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect } from "preact/hooks";
import { spanText, timeText } from "../../../support/time.js";
import { enumText } from "../../../support/words.js";
import { agoText, sentence } from "../format.js";
import { type Answer, connected, now } from "../live.js";
import { hrefWith, useRoute } from "../route.js";
import { useStore } from "../store.js";

interface Parent {
  readonly children?: ComponentChildren;
}

/** The moment that the page shows, in milliseconds. */
export const Clock = createContext(0);

export type Tone = "good" | "busy" | "warn" | "bad" | "idle";

const TONES: Readonly<Record<Exclude<Tone, "idle">, string>> = {
  good: "succeeded ready active finished completed connected handed-over",
  busy: "running leased reserved provisioning resetting registering",
  warn: "queued waiting pending stopping silent out-of-contact draining drained unschedulable cordoned suspending failing deleting",
  bad: "failed lost abandoned unwell",
};

export function toneOf(state: string): Tone {
  const tones = Object.keys(TONES) as (keyof typeof TONES)[];
  return tones.find((tone) => TONES[tone].split(" ").includes(enumText(state))) ?? "idle";
}

/** Takes an enum's name, such as `HANDED_OVER`. */
export function Badge({ state = "unknown" }: { state: string | undefined }) {
  return <span class={`badge ${toneOf(state)}`}>{enumText(state).replaceAll("-", " ")}</span>;
}

interface PageProps extends Parent {
  readonly title: string;
  readonly beside?: ComponentChildren;
  readonly actions?: ComponentChildren;
  /** It has no past to show. */
  readonly presentOnly?: boolean;
}

export function Page({ title, beside, actions, presentOnly, children }: PageProps) {
  const { at } = useRoute();
  const [shownMs, nowMs] = [useContext(Clock), useStore(now)];
  useEffect(() => {
    document.title = `${title} · Muster`;
  }, [title]);
  return (
    <>
      <header class="heading">
        <h1>{title}</h1>
        {beside}
        <div class="actions">{actions}</div>
      </header>
      {at && presentOnly && (
        <Notice tone="warn">This page always shows the present. The audit has its history.</Notice>
      )}
      <Clock.Provider value={presentOnly ? nowMs : shownMs}>{children}</Clock.Provider>
    </>
  );
}

export function Card({ title, actions, children }: Parent & { title?: string; actions?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div class="actions">{actions}</div>
        </header>
      )}
      {children}
    </section>
  );
}

export function Notice({ tone, children }: Parent & { tone: Tone }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      {children}
    </div>
  );
}

interface EmptyProps extends Parent {
  readonly title: string;
  /** It must run as it stands, for this visitor. */
  readonly command?: string | false;
  /** From `readUnseen`. */
  readonly unseen?: string;
}

export function Empty({ title, command, unseen, children }: EmptyProps) {
  return (
    <div class="empty">
      <strong>{unseen ? "Nothing here that you may see" : title}</strong>
      {unseen && <p>{unseen}</p>}
      {children && <p>{children}</p>}
      {command && <code>{command}</code>}
    </div>
  );
}

export function Loaded<Data>({
  answer,
  children,
}: {
  answer: Answer<Data>;
  children: (data: Data) => ComponentChildren;
}) {
  const { data, problem } = answer;
  const { param } = useRoute();
  // The top bar already says when the server is away.
  const isNews = useStore(connected) || data === undefined;
  return (
    <>
      {problem && isNews && (
        <Notice tone="bad">
          {sentence(problem)} {param("page") && <a href={hrefWith({})}>Go to the first page</a>}
        </Notice>
      )}
      {data === undefined ? !problem && <div class="empty loading">Loading…</div> : children(data)}
    </>
  );
}

/** Those with no value are left out. A list has a line for each item. */
export function Facts({ facts }: { facts: Readonly<Record<string, ComponentChildren>> }) {
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value || value === 0))
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{Array.isArray(value) ? value.map((line) => <p key={line}>{line}</p>) : value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** `mark` is a second fraction to compare with. */
export function Meter({ fraction, mark, children }: Parent & { fraction: number; mark?: number }) {
  const percent = (part: number): string => `${Math.min(100, 100 * part || 0)}%`;
  return (
    <div class="meter">
      <div class="track" aria-hidden="true">
        <div class="fill" style={{ width: percent(fraction) }} />
        {mark ? <div class="mark" style={{ left: percent(mark) }} /> : null}
      </div>
      {children && <span>{children}</span>}
    </div>
  );
}

export function Ago({ time }: { time: Timestamp | undefined }) {
  const nowMs = useContext(Clock);
  return time ? <time title={timeText(time)}>{agoText(time, nowMs)}</time> : null;
}

export function Span({ start, end }: { start: Timestamp | undefined; end: Timestamp | undefined }) {
  return <>{spanText(start, end, useContext(Clock))}</>;
}
