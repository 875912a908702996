import { setTimeout as sleep } from "node:timers/promises";
import { quoted, Refusal } from "../../../domain/refusal.js";
import { withCause } from "../../../domain/text.js";
import {
  Health,
  HealthCheckResponse_ServingStatus as Status,
} from "../../../gen/grpc/health/v1/health_pb.js";
import { type Door, type HttpResponse, service } from "../door.js";

const WATCH_INTERVAL_MS = 1000;

/** `grpc.health.v1`, `/healthz` for whether the process answers, and `/readyz` for whether it serves. */
export function healthDoor(doors: readonly Door[], isReady: () => boolean, why = ""): Door {
  const names = ["", ...doors.flatMap((door) => door.services ?? []).map((s) => s.descriptor.typeName)];
  const statusOf = (name: string): Status => {
    if (!names.includes(name)) return Status.SERVICE_UNKNOWN;
    return isReady() ? Status.SERVING : Status.NOT_SERVING;
  };

  const health = service(
    Health,
    { check: "public", list: "public", watch: "public" },
    {
      check({ service: name }) {
        const status = statusOf(name);
        if (status === Status.SERVICE_UNKNOWN) throw new Refusal("not-found", `no service ${quoted(name)}`);
        return { status };
      },
      list: () => ({ statuses: Object.fromEntries(names.map((name) => [name, { status: statusOf(name) }])) }),
      async *watch({ service: name }, { signal }) {
        for (let sent: Status | undefined; ; await sleep(WATCH_INTERVAL_MS, undefined, { signal })) {
          const status = statusOf(name);
          if (status !== sent) yield { status };
          sent = status;
        }
      },
    },
  );
  return {
    services: [health],
    routes: [
      { method: "GET", path: "/healthz", access: "public", handle: () => plain(200, "ok") },
      {
        method: "GET",
        path: "/readyz",
        access: "public",
        handle: () => (isReady() ? plain(200, "ready") : plain(503, withCause("not ready", why))),
      },
    ],
  };
}

function plain(status: number, text: string): HttpResponse {
  return { status, headers: { "content-type": "text/plain; charset=utf-8" }, body: `${text}\n` };
}
