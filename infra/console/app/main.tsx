import { render } from "preact";
import { SignIn } from "./pages/sign-in.js";
import { followLink } from "./route.js";
import { resume, session } from "./session.js";
import { Shell } from "./shell.js";
import { useStore } from "./store.js";

function Console() {
  const now = useStore(session);
  if (now.state === "unknown") return null;
  return now.state === "in" ? (
    <Shell key={now.caller.id} user={now.caller.user} hasToken={now.hasToken} />
  ) : (
    <SignIn problem={now.problem} />
  );
}

addEventListener("click", followLink);
addEventListener("hashchange", () => void resume());
render(<Console />, document.body);
void resume();
