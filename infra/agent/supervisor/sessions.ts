import { type Line, Session, type SessionCall, type SessionReply } from "./session.js";

const MAX_SESSIONS_PER_POD = 512;
/** After its pod has ended, a session is kept only for its reader to fetch the rest. */
const LINGER_AFTER_POD_MS = 60_000;
/** Node's timers reach no further. A longer wait is for ever. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const NO_SESSION =
  "the session is over: its job has ended, it was left alone for too long, or its node's agent was restarted";

interface Held {
  readonly session: Promise<Session>;
  timer?: NodeJS.Timeout | undefined;
}

/** The open sessions of one process, by their pod's key and their id. */
export class Sessions {
  readonly #byPod = new Map<string, Map<string, Held>>();

  has(key: string, id: string): boolean {
    return this.#byPod.get(key)?.has(id) ?? false;
  }

  /** `dial` is called only if there is no such session yet. */
  async open(key: string, id: string, lingerMs: number, dial: () => Promise<Line>): Promise<void> {
    const ofPod = this.#byPod.get(key) ?? new Map<string, Held>();
    let held = ofPod.get(id);
    if (!held) {
      if (ofPod.size >= MAX_SESSIONS_PER_POD)
        throw new Error(`the pod has ${MAX_SESSIONS_PER_POD} sessions, which is its limit`);
      held = { session: dial().then((line) => new Session(line)) };
      this.#byPod.set(key, ofPod.set(id, held));
      held.session.catch(() => this.#close(key, id));
      this.#linger(key, id, held, lingerMs);
    }
    await held.session;
  }

  async call(key: string, id: string, call: SessionCall): Promise<SessionReply> {
    const held = this.#byPod.get(key)?.get(id);
    if (call.kind === "close") {
      this.#close(key, id);
      return {};
    }
    if (!held) throw new Error(NO_SESSION);
    held.timer?.refresh();
    const session = await held.session;
    session.line.heard?.();
    return call.kind === "read" ? session.read(call.offset) : session.write(call);
  }

  podEnded(key: string): void {
    for (const [id, held] of this.#byPod.get(key) ?? []) this.#linger(key, id, held, LINGER_AFTER_POD_MS);
  }

  close(): void {
    for (const [key, ofPod] of this.#byPod) for (const id of ofPod.keys()) this.#close(key, id);
  }

  #linger(key: string, id: string, held: Held, ms: number): void {
    clearTimeout(held.timer);
    held.timer = ms > LONGEST_TIMER_MS ? undefined : setTimeout(() => this.#close(key, id), ms).unref();
  }

  #close(key: string, id: string): void {
    const ofPod = this.#byPod.get(key);
    const held = ofPod?.get(id);
    if (!ofPod || !held) return;
    clearTimeout(held.timer);
    ofPod.delete(id);
    if (ofPod.size === 0) this.#byPod.delete(key);
    held.session.then(
      (session) => session.close(),
      () => {},
    );
  }
}
