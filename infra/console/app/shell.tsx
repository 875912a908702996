import { useEffect } from "preact/hooks";
import { TIME_HINT } from "../../client/times.js";
import { msOf, timeText } from "../../support/time.js";
import { helpIsOpen, KEY_HELP, onKey } from "./keys.js";
import { followLog, logStart, now, serverNow, useQuery, visible } from "./live.js";
import { SECTIONS } from "./pages/all.js";
import { Clock, Empty, Facts, Notice, Page } from "./parts/basics.js";
import { CellHold } from "./parts/cell-hold.js";
import { Dialog } from "./parts/dialog.js";
import { TimeControl } from "./parts/time-control.js";
import { go, hrefTo, hrefWith, useRoute } from "./route.js";
import { api, linkProblem, signOut } from "./session.js";
import { useStore } from "./store.js";
import { nextTheme, theme } from "./theme.js";

const CLOCK_SLACK_MS = 2_000;

interface Visitor {
  readonly user: string;
  readonly hasToken: boolean;
}

function Sidebar({ user, hasToken }: Visitor) {
  const { page } = useRoute();
  return (
    <aside class="sidebar">
      <a class="brand" href={hrefTo("queues")}>
        <img src="/console/icon.svg" alt="" width="24" height="24" />
        Muster
      </a>
      <nav aria-label="Sections">
        {SECTIONS.map(({ path, name, icon }) => (
          <a key={path} href={hrefTo(path)} aria-current={path === page ? "page" : undefined}>
            <svg viewBox="0 0 16 16" aria-hidden="true">
              <path d={icon} />
            </svg>
            {name}
          </a>
        ))}
      </nav>
      <footer>
        <strong class="user">{user}</strong>
        <button type="button" onClick={nextTheme}>
          Theme: {useStore(theme)}
        </button>
        <button type="button" class="keys" onClick={() => helpIsOpen.set(true)}>
          Keyboard shortcuts
        </button>
        {hasToken && (
          <button type="button" onClick={signOut}>
            Sign out
          </button>
        )}
      </footer>
    </aside>
  );
}

function NoSuchPage() {
  return (
    <Page title="Not found">
      <Empty title="There is no such page">
        <a href={hrefTo("queues")}>Go to the queues</a>
      </Empty>
    </Page>
  );
}

/** The time of the moment in the URL. One that is still to come is taken out of it. */
function usePastMs(): number | undefined {
  const { at, param } = useRoute();
  const { data: time } = useQuery(param("at"), async (call) =>
    at?.at.case === "position" ? (await api.log.locateMoment({ at }, call)).time : undefined,
  );
  const shown = at?.at.case === "time" ? at.at.value : time;
  const hasServerClock = useStore(logStart) !== undefined;
  const isFuture = hasServerClock && shown !== undefined && msOf(shown) > serverNow() + CLOCK_SLACK_MS;
  useEffect(() => {
    if (!isFuture) return;
    linkProblem.set(`This is the present, since the link's time, ${timeText(shown)}, is in the future.`);
    go(hrefWith({ at: "" }), true);
  }, [isFuture]);
  return shown && msOf(shown);
}

export function Shell(visitor: Visitor) {
  const { page, id, at, param } = useRoute();
  const [isVisible, helping, nowMs] = [useStore(visible), useStore(helpIsOpen), useStore(now)];
  useEffect(() => (isVisible ? followLog() : undefined), [isVisible]);
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  const pastMs = usePastMs();
  const problem = useStore(linkProblem);
  useEffect(() => () => linkProblem.set(""), [page, id]);
  const section = SECTIONS.find(({ path }) => path === page);
  const Content = (id ? (section?.named?.get(id) ?? section?.one) : section?.list) ?? NoSuchPage;
  return (
    <Clock.Provider value={pastMs ?? nowMs}>
      <Sidebar {...visitor} />
      <div class="stage">
        <TimeControl pastMs={pastMs} />
        <main>
          {!at && <CellHold />}
          {problem && <Notice tone="warn">{problem}</Notice>}
          {param("at") && !at && (
            <Notice tone="warn">
              This is the present, since the link's time cannot be read: {TIME_HINT}.
            </Notice>
          )}
          <Content key={`${page}/${id}`} />
        </main>
      </div>
      {helping && (
        <Dialog title="Keyboard shortcuts" onClose={() => helpIsOpen.set(false)}>
          <Facts facts={KEY_HELP} />
        </Dialog>
      )}
    </Clock.Provider>
  );
}
