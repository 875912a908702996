import { capitalized } from "../format.js";
import { Empty, Notice } from "../parts/basics.js";
import { signIn } from "../session.js";

export function SignIn({ problem }: { problem: string }) {
  function submit(form: HTMLFormElement): void {
    const given = new FormData(form);
    void signIn(String(given.get("token")).trim(), given.has("keep") ? localStorage : sessionStorage);
  }
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <img src="/console/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Muster</h1>
        <label class="field">
          Token
          <input name="token" type="password" autocomplete="current-password" required />
        </label>
        <label>
          <input name="keep" type="checkbox" /> Stay signed in on this browser
        </label>
        {problem && <Notice tone="bad">{problem}</Notice>}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="dim">
          An admin makes one with <code>muster token create NAME</code>, and <code>muster dev</code> prints a
          link that signs you in.
        </p>
      </form>
    </main>
  );
}

export function Waiting({ problem }: { problem: string }) {
  if (!problem) return null;
  return (
    <main class="sign-in">
      <Empty title="Waiting for the server">
        {capitalized(problem).replace(/\.$/, "")}. This page opens as soon as it can.
      </Empty>
    </main>
  );
}
