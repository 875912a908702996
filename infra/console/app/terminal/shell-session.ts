import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import type { SessionEnd } from "../../../../gen/muster/v1/session_service_pb.js";
import { JobSession, type SessionLink } from "../../../client/session.js";
import { visible } from "../live.js";
import { api, isOutage } from "../session.js";
import { pause } from "../store.js";
import { TURN_MS } from "./reader.js";
import type { Screen } from "./screen.js";

/** A tab that is closed cannot always say so, and a hidden one's timers may fire only once a minute. */
const LINGER_SECONDS = 180;
const HIDDEN_REST_TURNS = 10;

const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
const hasFewConnections = !/^h[23]/.test(navigation?.nextHopProtocol ?? "");

/** Over HTTP/1.1 the server is asked to end each read soon, so that other calls get a connection. */
function clientInTurns(): typeof api.sessions {
  const { sessions } = api;
  const headers = hasFewConnections ? { "grpc-timeout": `${TURN_MS}m` } : undefined;
  async function* readSession(request: Parameters<typeof sessions.readSession>[0], call?: CallOptions) {
    for (let { offset = 0n } = request; ; ) {
      try {
        for await (const output of sessions.readSession({ ...request, offset }, { ...call, headers })) {
          offset += BigInt(output.data.length);
          yield output;
        }
        return;
      } catch (error) {
        if (ConnectError.from(error).code !== Code.DeadlineExceeded) throw error;
      }
      for (let turn = 0; turn < HIDDEN_REST_TURNS && !visible.value; turn++) await pause(TURN_MS);
    }
  }
  return { ...sessions, readSession };
}

/** Joins the screen to a new shell in the job. `notify` hears of outages, and gets "" when they are over. */
export async function runShell(
  screen: Screen,
  place: { jobId: string; rank: number },
  signal: AbortSignal,
  notify: (message: string) => void,
): Promise<SessionEnd> {
  const value = { terminal: screen.size, env: [{ name: "TERM", value: "xterm-256color" }] };
  const link: SessionLink = {
    client: clientInTurns,
    mayRecover: (error) => !signal.aborted && isOutage(error),
    notify,
  };
  const opening = JobSession.open(link, {
    ...place,
    target: { kind: { case: "exec", value } },
    lingerSeconds: LINGER_SECONDS,
  });
  // Whatever goes wrong with a write, the reader hears of it too.
  let sending: Promise<unknown> = opening.catch(() => {});
  const inOrder = (send: (session: JobSession) => unknown): void => {
    sending = sending.then(async () => send(await opening)).catch(() => {});
  };
  let typed = "";
  screen.showShell(
    (text) => {
      typed += text;
      // Keys that are pressed while a write is on its way go together in the next.
      inOrder((session) => {
        const data = new TextEncoder().encode(typed);
        typed = "";
        return data.length > 0 && session.write(data);
      });
    },
    () => inOrder((session) => session.resize(screen.size)),
  );
  const session = await opening;
  const close = (): void => void session.close();
  signal.addEventListener("abort", close);
  addEventListener("pagehide", close, { signal });
  try {
    signal.throwIfAborted();
    return await session.read(({ data }) => {
      notify("");
      // A hidden tab's timers, on which the screen runs, are too slow to wait for while a connection is held.
      const written = screen.write(data);
      return visible.value ? written : undefined;
    });
  } finally {
    close();
  }
}
