import { TfDataLossCause } from "../../gen/muster/v1/tf_data_pb.js";

const CAUSES: Record<TfDataLossCause, string> = {
  [TfDataLossCause.UNSPECIFIED]: "lost its task",
  [TfDataLossCause.DROPPED]: "fell silent and was dropped",
  [TfDataLossCause.RESTARTED]: "restarted, and began its task again",
  [TfDataLossCause.UNREACHABLE]: "could not be reached by the trainers",
};

/** What befell a worker, in words that follow its name. */
export function lossText(cause: TfDataLossCause, splitsLost: boolean): string {
  return `${CAUSES[cause]}${splitsLost ? "; its unread splits were lost" : ""}`;
}
