import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { Command, Option } from "@commander-js/extra-typings";
import { ROLES } from "../../domain/access/tokens.js";
import { plural } from "../../domain/text.js";
import { TokenSchema } from "../../gen/muster/v1/access_pb.js";
import {
  CreateTokenResponseSchema,
  ListTokensResponseSchema,
  RevokeTokensResponseSchema,
  TokenService,
} from "../../gen/muster/v1/token_service_pb.js";
import { timeText } from "../../infra/support/time.js";
import { askerOf, clientCommand, targetOf, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { collectList, parseDuration, parseName } from "../support/options/parsers.js";
import { note, print, printJson, show } from "../support/output/print.js";
import { tokenDetails, tokenTable } from "./describe.js";
import { howToJoin } from "./joining.js";

function parseLifetime(text: string) {
  return durationFromMs(text === "never" ? 0 : parseDuration(text));
}

const ask = askerOf(TokenService);

function termsCommand(name: string) {
  return clientCommand(name)
    .option("--group <name>", "a group that queues may name; repeatable", collectList)
    .option("--expires <duration>", 'how long from now, such as 90d, or "never"', parseLifetime)
    .option("--description <text>", "what it is for");
}

const createToken = termsCommand("create")
  .description(
    "Create a token, and print its secret, which cannot be shown again, and the command that uses it",
  )
  .argument("<user>", "whose it is; for --run-as submitter, their Unix account", parseName)
  .addOption(
    new Option("--role <role>", "what it may do")
      .choices(["user", "admin", "agent"] as const)
      .default("user" as const),
  )
  .option("--cluster <name>", 'the only cluster that an agent may act for (default: "local")', parseName)
  .action((user, options) =>
    withConnection(options, async (connection) => {
      const { role, group: groups, description, expires: lifetime } = options;
      const cluster = options.cluster ?? (role === "agent" ? "local" : "");
      const request = { user, role: ROLES[role], cluster, groups, description, lifetime };
      const response = await connection.client(TokenService).createToken(request);
      if (options.json) return printJson(CreateTokenResponseSchema, response);
      const { token, secret } = response;
      const expiry = token?.expireTime ? `expires at ${timeText(token.expireTime)}` : "never expires";
      note(`Created token ${token?.id} for ${user}. It ${expiry}. Its secret is shown only now.`);
      print(secret);
      for (const line of howToJoin(response, targetOf(options), options.tlsCa)) note(line);
    }),
  );

const list = clientCommand("list")
  .description("List your tokens; for an admin, everyone's")
  .option("--user <name>", "only this user's", parseName)
  .option("--all", "also those that have expired or were revoked")
  .action(async (options) => {
    const request = { user: options.user, includeLapsed: options.all };
    const response = await ask(options, (tokens) => tokens.listTokens(request));
    show(options, ListTokensResponseSchema, response, ({ tokens }) => tokenTable(tokens));
  });

const showToken = clientCommand("show")
  .description("Show a token; with no id, the one that you are using")
  .argument("[id]", "the token", parseName)
  .action(async (id, options) => {
    const token = await ask(options, (tokens) => (id ? tokens.getToken({ id }) : tokens.getCaller({})));
    show(options, TokenSchema, token, tokenDetails);
  });

const update = termsCommand("update")
  .description("Change a token's groups, expiry or description. --group replaces its groups")
  .argument("<id>", "the token", parseName)
  .addOption(new Option("--clear-groups", "take it out of every group").conflicts("group"))
  .action(async (id, options) => {
    const { group, clearGroups, description, expires: lifetime } = options;
    const groups = group || clearGroups ? { names: group } : undefined;
    if (!groups && !lifetime && description === undefined) {
      throw new Error("say what to change: --group, --clear-groups, --expires or --description");
    }
    const token = await ask(options, (tokens) => tokens.updateToken({ id, groups, description, lifetime }));
    if (options.json) printJson(TokenSchema, token);
    else note(`Updated token ${id} of ${token.user}.`);
  });

const revoke = clientCommand("revoke")
  .alias("delete")
  .description("Revoke a token, or all of a user's. Its open calls end, and its jobs go on")
  .argument("[id]", "the token", parseName)
  .option("--user <name>", "every token of this user", parseName)
  .action(async (id, options) => {
    const value = id ?? options.user;
    if (!value || (id && options.user)) throw new Error("give either a token's id or --user");
    const which = { case: id ? "id" : "user", value } as const;
    const response = await withConnection(options, (connection) =>
      connection.client(TokenService).revokeTokens({ which }),
    );
    const [first] = response.tokens;
    if (!first && !id) throw new Error(`"${value}" has no token to revoke`);
    if (options.json) printJson(RevokeTokensResponseSchema, response);
    else if (first) note(`Revoked ${plural(response.tokens.length, "token")} of ${first.user}.`);
    else note(`Token ${id} was revoked before.`);
  });

export const command = new Command("token")
  .description("A token says who a caller is: a user, their groups and a role.")
  .addCommand(createToken)
  .addCommand(list)
  .addCommand(showToken)
  .addCommand(update)
  .addCommand(revoke)
  .addHelpText(
    "after",
    examples([
      "muster token create ada --group vision --expires 365d",
      ["muster token create gpu-01 --role agent --cluster lab", "for a machine"],
      ["muster token revoke --user ada", "when someone leaves"],
      ["muster token show", "see who you are"],
    ]),
  );
