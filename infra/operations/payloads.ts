import type { Caller } from "../../domain/access/caller.js";
import { checkPayloadRefs, payloadsOf } from "../../domain/jobs/payloads.js";
import type { Submission } from "../../domain/jobs/submit.js";
import { Refusal } from "../../domain/refusal.js";
import type { Cell } from "../effects/cell.js";
import { submit } from "./submit.js";

/** `submit`, for a door whose jobs may name payloads. Each must be durable before the job is. */
export function submitWithPayloads(
  cell: Cell,
  caller: Caller,
  submission: Submission,
): ReturnType<typeof submit> {
  const needed = submission.jobs.flatMap(({ spec }, index) => {
    if (!spec?.payloads.length) return [];
    const path = `jobs[${index}].spec`;
    checkPayloadRefs(spec, path);
    return payloadsOf({ owner: caller.user, spec }).map((payload) => ({ ...payload, path }));
  });
  return cell.payloads.whileKept(
    needed,
    ({ noun, path }) =>
      new Refusal(
        "not-found",
        `you have stored no such ${noun}; send it with PutPayload first`,
        `${path}.payloads`,
      ),
    () => submit(cell, caller, submission),
  );
}
