import type { MessageInitShape } from "@bufbuild/protobuf";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { type CreateTokenRequestSchema, TokenService } from "../../gen/muster/v1/token_service_pb.js";
import type { Muster } from "./muster.js";

/** Someone with a new token. Pass `{ env }` to `cli` to run a command as them. */
export async function person(
  muster: Muster,
  user: string,
  terms: Omit<MessageInitShape<typeof CreateTokenRequestSchema>, "$typeName"> = {},
) {
  const { token, secret } = await muster.client(TokenService).createToken({ user, ...terms });
  const connection = muster.connectAs(secret);
  const env = { MUSTER_TOKEN: secret };
  return { user, id: token?.id as string, secret, env, connection, jobs: connection.client(JobService) };
}
