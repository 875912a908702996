import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../domain/refusal.js";
import type { Logger } from "../support/logger.js";
import { answer } from "./answer.js";
import { Cancellation, type Handler, type Upstream } from "./call.js";

const RETRY_PAUSE_MS = 200;

/** For a relay inside the server. It holds calls while the engine rebuilds its state. */
export function localUpstream(handler: Handler, logger: Logger): Upstream {
  const ready = Promise.resolve(handler);
  return {
    send(call, settle) {
      const cancellation = new Cancellation();
      const attempt = async (): Promise<void> => {
        while (!cancellation.reason) {
          const reply = await answer(ready, call, cancellation, logger);
          if (!(reply instanceof Refusal)) return cancellation.reason ? undefined : settle(reply);
          await sleep(RETRY_PAUSE_MS, undefined, { ref: false });
        }
      };
      void attempt();
      return () => cancellation.cancel("client");
    },
  };
}
