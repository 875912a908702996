import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { Code, ConnectError } from "@connectrpc/connect";
import { roleOf } from "../../domain/access/tokens.js";
import { type Token, TokenSchema } from "../../gen/muster/v1/access_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { isOnLoopback } from "../../infra/client/address.js";
import { connect } from "../../infra/client/connection.js";
import { type Login, loginPath, readLogin, saveLogin } from "../../infra/client/login.js";
import { resolveTarget, type Target } from "../../infra/client/target.js";
import { timeText } from "../../infra/support/time.js";
import { clientCommand } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { collectList } from "../support/options/parsers.js";
import { note, printJson } from "../support/output/print.js";

/** A damaged file must not stand in the way of the command that replaces it. */
function earlierLogin(): Login | undefined {
  try {
    return readLogin();
  } catch {
    return undefined;
  }
}

function askUnseen(prompt: string): Promise<string> {
  const unseen = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output: unseen, terminal: true });
  process.stderr.write(prompt);
  return new Promise<string>((resolve) =>
    lines.once("line", resolve).once("close", () => resolve("")),
  ).finally(() => {
    lines.close();
    process.stderr.write("\n");
  });
}

/** The saved token, if only the server's pin is new. Its secret was shown once, so people may have no other copy. */
function tokenToKeep({ addresses, trust }: Target): string | undefined {
  const saved = earlierLogin();
  const hosts = saved?.addresses.map((address) => new URL(address).host);
  const isRepinned = (address: string): boolean => ![undefined, saved?.pin].includes(trust?.(address).pin);
  const mayKeep = addresses.every((address) => hosts?.includes(new URL(address).host) && isRepinned(address));
  return mayKeep ? saved?.token : undefined;
}

async function askForToken(kept: string | undefined): Promise<string> {
  const prompt = kept ? "Token (Enter keeps the saved one): " : "Token: ";
  const token = (await (process.stdin.isTTY ? askUnseen(prompt) : text(process.stdin))).trim() || kept;
  if (!token) throw new Error('no token was given; an admin makes one with "muster token create"');
  return token;
}

async function callerAt(target: Target, token: string): Promise<Token> {
  const connection = connect({ ...target, token });
  try {
    return await connection.client(TokenService).getCaller({});
  } finally {
    connection.close();
  }
}

/** The server is tried first, so that nobody pastes a token only to learn that the address is wrong. */
async function needsToken(target: Target): Promise<boolean> {
  try {
    await callerAt(target, "");
    return false;
  } catch (error) {
    if (ConnectError.from(error).code === Code.Unauthenticated) return true;
    throw error;
  }
}

function isExposed(address: string): boolean {
  return address.startsWith("http:") && !isOnLoopback(address);
}

export const command = clientCommand("login")
  .description(
    "Check a token and save it, with the server's address, for your later commands. " +
      "The token is asked for, or read from standard input.",
  )
  .argument("[address...]", "the server, or the replicas of one cell", collectList)
  .addHelpText(
    "after",
    examples([
      ["muster login head.lab:50051 --tls-pin sha256:…", 'as "muster token create" printed it'],
      ["muster login https://head.lab:50051 --tls-ca lab-ca.pem < token", "trust the lab's own authority"],
    ]),
  )
  .action(async (named, options) => {
    const given = [...(named ?? []), ...(options.address ?? [])];
    const wanted = {
      addresses: given.length > 0 ? given : undefined,
      caPath: options.tlsCa,
      pin: options.tlsPin,
    };
    const target = resolveTarget(wanted, process.env, undefined, earlierLogin);
    const { addresses } = target;
    const isAsked = await needsToken(target);
    if (isAsked && addresses.some(isExposed))
      note("Without https://, the token crosses the network in the clear.");
    const token = isAsked
      ? (options.token ?? process.env.MUSTER_TOKEN)?.trim() || (await askForToken(tokenToKeep(target)))
      : "";
    const caller = await callerAt(target, token);
    const { ca, pin } =
      addresses.map((address) => target.trust?.(address)).find((each) => each?.ca || each?.pin) ?? {};
    saveLogin({ addresses, token, ca: ca?.toString(), pin: ca ? undefined : pin });
    if (options.json) return printJson(TokenSchema, caller);
    const until = caller.expireTime ? ` until ${timeText(caller.expireTime)}` : "";
    note(`Signed in to ${addresses.join(", ")} as ${caller.user} (${roleOf(caller)})${until}.`);
    note(`Saved in ${loginPath()}.`);
  });
