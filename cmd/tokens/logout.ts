import { Command } from "@commander-js/extra-typings";
import { forgetLogin } from "../../infra/client/login.js";
import { examples } from "../support/options/help.js";
import { note } from "../support/output/print.js";

export const command = new Command("logout")
  .description('Forget what "muster login" saved. The token stays valid until "muster token revoke".')
  .addHelpText("after", examples(["muster logout"]))
  .action(() => note(forgetLogin() ? "Signed out." : "You were not signed in."));
