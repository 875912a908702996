import { render } from "preact";
import { SignIn, Waiting } from "./pages/sign-in.js";
import { followLink } from "./route.js";
import { heedSignOut, resume, session } from "./session.js";
import { Shell } from "./shell.js";
import { useStore } from "./store.js";

function Console() {
  const now = useStore(session);
  if (now.state === "in") return <Shell key={now.token} user={now.caller.user} hasToken={now.token !== ""} />;
  return now.state === "out" ? <SignIn problem={now.problem} /> : <Waiting problem={now.problem} />;
}

addEventListener("click", followLink);
addEventListener("hashchange", () => void resume());
for (const event of ["storage", "pageshow"]) addEventListener(event, heedSignOut);
render(<Console />, document.body);
void resume();
