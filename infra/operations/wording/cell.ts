import { durationMs } from "@bufbuild/protobuf/wkt";
import type { CellEvent } from "../../../gen/muster/v1/cell_pb.js";
import { durationText } from "../../support/time.js";

export function summarizeCell({ kind }: CellEvent): string {
  switch (kind.case) {
    case "cellRestored":
      return "the log was restored up to here, and the cell is held";
    case "cellResumed":
      return "the restored cell was let go on";
    case "clockRepaired": {
      const { fromPosition, lead } = kind.value;
      return `the times from position ${fromPosition} to here were put back by ${durationText(lead ? durationMs(lead) : 0)}`;
    }
    case undefined:
      return "";
  }
}
