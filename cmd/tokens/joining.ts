import { Role } from "../../gen/muster/v1/access_pb.js";
import type { CreateTokenResponse } from "../../gen/muster/v1/token_service_pb.js";
import { isOnLoopback } from "../../infra/client/address.js";
import type { Target } from "../../infra/client/target.js";
import { shellWord } from "../../infra/support/words.js";

/** The command for a new token's holder. It leaves out the secret, which a shell's history would keep. */
export function howToJoin(response: CreateTokenResponse, used: Target, caPath: string | undefined): string[] {
  const { token, serverAddress } = response;
  const isRemote = used.addresses.every((address) => !isOnLoopback(address));
  // A server on loopback takes plain text too. From afar, it is a proxy that answers for it.
  const tlsPin = isRemote && serverAddress.startsWith("http:") ? "" : response.tlsPin;
  const own = tlsPin ? serverAddress.replace(/^http:/, "https:") : serverAddress;
  const address = shellWord(isRemote || !own ? used.addresses.join(",") : own);
  // A proxy in front of the server shows a certificate that the system trusts, and not the server's.
  const isProxied =
    isRemote && !used.addresses.some((each) => Object.values(used.trust?.(each) ?? {}).some(Boolean));
  const trust =
    tlsPin && !isProxied ? ` --tls-pin ${tlsPin}` : caPath ? ` --tls-ca ${shellWord(caPath)}` : "";
  return token?.role === Role.AGENT
    ? [
        "On the machine, with the secret in MUSTER_TOKEN:",
        `  muster agent --address ${address}${trust} --cluster ${shellWord(token.cluster)}`,
      ]
    : ["To sign in, run this and give the secret:", `  muster login ${address}${trust}`];
}
