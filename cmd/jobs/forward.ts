import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { Code, ConnectError } from "@connectrpc/connect";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { hasEnded, watchJobs } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { JobSession, newSessionId } from "../../infra/client/session.js";
import { peerUid } from "../../infra/rpc/port/peer-uid.js";
import { messageOf } from "../support/failure.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { refuse } from "../support/options/parsers.js";
import { note, print } from "../support/output/print.js";
import { rankOption } from "./exec.js";

const LOOPBACK = "127.0.0.1";
const MAX_PORT = 65_535;

function parsePorts(text: string): { local: number; remote: number } {
  const [, first, last] = /^(?:(\d{0,5}):)?(\d{1,5})$/.exec(text) ?? [];
  const [local, remote] = [Number(first ?? last), Number(last)];
  const isValid = local <= MAX_PORT && remote >= 1 && remote <= MAX_PORT;
  return isValid
    ? { local, remote }
    : refuse(`write PORT or LOCAL:PORT, from 1 to ${MAX_PORT}; a LOCAL of 0 takes a free one`);
}

/** Copies both ways until each side has finished, or one has failed. */
async function carry(socket: Socket, session: JobSession): Promise<void> {
  const sending = async (): Promise<void> => {
    for await (const data of socket.iterator({ destroyOnReturn: false }))
      if (!(await session.write(data))) return;
    await session.write(new Uint8Array(), true);
  };
  const receiving = async (): Promise<void> => {
    const end = await session.read(
      ({ data }) =>
        new Promise((resolve, reject) => socket.write(data, (error) => (error ? reject(error) : resolve()))),
    );
    if (end.exitCode !== 0) throw new Error(end.message);
    socket.end();
  };
  try {
    await Promise.all([sending(), receiving()]);
    socket.destroySoon();
  } finally {
    await session.close();
  }
}

/** The port stands for its user's rights, so others on this machine may not use it. Only Linux says who calls. */
async function isOwn(socket: Socket): Promise<boolean> {
  return process.platform !== "linux" || [0, process.getuid?.()].includes((await peerUid(socket)) ?? -1);
}

export const command = clientCommand("forward")
  .description(
    "Reach a running job's port from this machine, such as Jupyter's or TensorBoard's, until Ctrl-C or the " +
      "job's end. It is for the job's owner and admins.",
  )
  .argument("<job>", "its number or id")
  .argument("<[local:]port>", "the job's port, and the one to open here if that differs", parsePorts)
  .addOption(rankOption)
  .option("--any-user", "let every account on this machine use the port, and not only yours")
  .addHelpText("after", examples(["muster forward 1042 8888", "muster forward 1042 16006:6006"]))
  .action((job, { local, remote }, options) =>
    withConnection(options, async (connection) => {
      const id = newSessionId();
      let count = 0;
      const open = (): Promise<JobSession> =>
        JobSession.open(connection, {
          jobId: job,
          rank: options.rank,
          id: `${id}.${count++}`,
          target: { kind: { case: "port", value: remote } },
        });
      // A refusal shows at once. A job that is not listening yet may be by the time that someone connects.
      await open().then(
        (session) => session.close(),
        (error: unknown) => {
          if (
            ConnectError.from(error).code !== Code.FailedPrecondition ||
            !/nothing listens|not running yet/.test(messageOf(error))
          )
            throw error;
          note(`muster: ${messageOf(error)}`);
        },
      );
      const { id: jobId, number } = await retrying(connection, () =>
        connection.client(JobService).getJob({ jobId: job }),
      );
      const sockets = new Set<Socket>();
      const serve = async (socket: Socket): Promise<void> => {
        if (!options.anyUser && !(await isOwn(socket)))
          throw new Error("a connection of another account was refused; see --any-user");
        await carry(socket, await open());
      };
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
        sockets.add(socket.on("error", () => {}).once("close", () => sockets.delete(socket)));
        serve(socket).catch((error: unknown) => {
          if (socket.destroyed) return;
          note(`muster: ${messageOf(error)}`);
          socket.resetAndDestroy();
        });
      });
      await once(server.listen(local, LOOPBACK), "listening").catch((error: NodeJS.ErrnoException) => {
        throw new Error(
          `port ${local} cannot be opened here (${error.code}); choose another with LOCAL:${remote}`,
        );
      });
      print(`${LOOPBACK}:${(server.address() as AddressInfo).port}`);
      note(`Forwarding that to port ${remote} of job ${number}. Ctrl-C stops.`);
      const stop = new AbortController();
      void untilSignal().then(() => stop.abort());
      try {
        for await (const now of watchJobs(
          connection,
          { selector: { jobIds: [jobId] }, untilEnded: true },
          stop.signal,
        ))
          if (hasEnded(now)) note(`Job ${number} has ended.`);
        // What the job sent last may still be on its way.
        server.close();
        if (!stop.signal.aborted && sockets.size > 0) await once(server, "close", stop).catch(() => {});
      } finally {
        server.close();
        for (const socket of sockets) socket.destroy();
      }
    }),
  );
