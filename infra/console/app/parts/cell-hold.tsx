import { timeText } from "../../../support/time.js";
import { useQuery } from "../live.js";
import { api, visitor } from "../session.js";
import { Notice } from "./basics.js";

/** Only an admin may ask. Others see the hold as the reason why their jobs wait. */
export function CellHold() {
  const { data } = useQuery(
    "",
    async (call) => (visitor().role === "admin" ? api.cell.getCell({}, call) : undefined),
    "long",
  );
  if (!data?.restoredTo) return null;
  return (
    <Notice tone="warn">
      <strong>
        This cell was restored from a backup of {timeText(data.restoredTo)}, and starts no jobs.
      </strong>
      <p>
        What happened after that is missing. <code>muster cell status</code> lists what to check, and{" "}
        <code>muster cell resume</code> lets it go on.
      </p>
    </Notice>
  );
}
