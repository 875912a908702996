import { currentDispatcherService } from "./current.js";
import { legacyDispatcherService } from "./legacy.js";

/** Named as the flags and the relay's targets are. */
export const TF_DATA_SERVICES = {
  "tf-data": currentDispatcherService,
  "tf-data-legacy": legacyDispatcherService,
};
