import { useEffect, useState } from "preact/hooks";
import { TIME_HINT } from "../../client/times.js";
import { msOf } from "../../support/time.js";
import { helpIsOpen, KEY_HELP, onKey } from "./keys.js";
import { followLog, useQuery, visible } from "./live.js";
import { SECTIONS } from "./pages/all.js";
import { Clock, Empty, Facts, Notice, Page } from "./parts/basics.js";
import { Dialog } from "./parts/dialog.js";
import { TimeControl } from "./parts/time-control.js";
import { hrefTo, useRoute } from "./route.js";
import { api, signOut } from "./session.js";
import { useStore } from "./store.js";
import { nextTheme, theme } from "./theme.js";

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
        <button type="button" onClick={() => helpIsOpen.set(true)}>
          Keyboard shortcuts
        </button>
        {hasToken && (
          <button type="button" onClick={() => signOut()}>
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

function useNow(): number {
  const [nowMs, setNow] = useState(Date.now());
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
  return nowMs;
}

export function Shell(visitor: Visitor) {
  const { page, id, at, param } = useRoute();
  const [isVisible, helping, nowMs] = [useStore(visible), useStore(helpIsOpen), useNow()];
  // A browser opens only six connections to an HTTP/1.1 server, so a hidden tab gives its stream up.
  useEffect(() => (isVisible ? followLog() : undefined), [isVisible]);
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  const { data: place } = useQuery(param("at"), (call) => api.log.locateMoment({ at }, call));
  const shown = at && (at.at.case === "time" ? at.at.value : place?.time);
  const section = SECTIONS.find(({ path }) => path === page);
  const Content = (id ? section?.one : section?.list) ?? NoSuchPage;
  return (
    <Clock.Provider value={shown ? msOf(shown) : nowMs}>
      <Sidebar {...visitor} />
      <div class="stage">
        <TimeControl place={place} />
        <main>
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
