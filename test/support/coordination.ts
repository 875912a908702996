// Tasks that make the coordination service's calls one by one.
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";
import { CoordinationService } from "../../gen/coordination/tensorflow_pb.js";
import { ErrorPayloadsSchema, CoordinationService as XlaService } from "../../gen/coordination/xla_pb.js";
import type { CoordinatorConfigSchema } from "../../gen/muster/v1/coordination_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { untilWaiting } from "./jax.js";
import type { Muster } from "./muster.js";

type Config = Omit<MessageInitShape<typeof CoordinatorConfigSchema>, "$typeName">;

/** Connect takes the details trailer for a google.rpc.Status, which this service's is not. */
class Session extends Http2SessionManager {
  override async request(...args: Parameters<Http2SessionManager["request"]>) {
    return (await super.request(...args)).on("response", (headers) => {
      headers.payloads = headers["grpc-status-details-bin"] ?? "";
      delete headers["grpc-status-details-bin"];
    });
  }
}

/** A connection that lasts as long as the test. */
export function dial(address: string) {
  const session = new Session(`http://${address}`);
  const transport = createGrpcTransport({ baseUrl: session.authority, sessionManager: session });
  onTestFinished(() => session.abort());
  return { tf: createClient(CoordinationService, transport), xla: createClient(XlaService, transport) };
}

/** A call's status, message and payloads by name. */
export async function endOf(call: Promise<unknown>) {
  try {
    await call;
    return { code: "OK", message: "", payloads: {} };
  } catch (thrown) {
    const { code, rawMessage: message, metadata } = ConnectError.from(thrown);
    const { payloads } = fromBinary(
      ErrorPayloadsSchema,
      Buffer.from(metadata.get("payloads") ?? "", "base64"),
    );
    const named = Object.entries(payloads).map(([name, value]) => [name.split(".").at(-1), value]);
    return { code: Code[code], message, payloads: Object.fromEntries(named) };
  }
}

export const codeOf = async (call: Promise<unknown>) => (await endOf(call)).code;

export const task = (taskId: number, jobName = "w") => ({ jobName, taskId });

/** Two tasks of job "w" unless the config says otherwise, with a heartbeat timeout that no test reaches. */
export async function newGroup(muster: Muster, config: Config = {}) {
  const api = muster.client(CoordinatorService);
  const { id, address } = await api.createCoordinator({
    config: { coordinatedJobList: [{ name: "w", numTasks: 2 }], heartbeatTimeoutInMs: 600_000n, ...config },
  });
  const { tf, xla } = dial(address);
  const register = (n: number, incarnation = 1n) => tf.registerTask({ sourceTask: task(n), incarnation });
  return {
    ...{ id, address, tf, xla, register },
    registerBoth: () => Promise.all([register(0), register(1)]),
    beat: (n: number, incarnation = 1n) => tf.heartbeat({ sourceTask: task(n), incarnation }),
    poll: (n: number) => endOf(tf.pollForError({ sourceTask: task(n) })),
    shutDown: (n: number) => tf.shutdownTask({ sourceTask: task(n) }),
    report: (n: number) =>
      tf.reportErrorToService({ errorOrigin: task(n), errorCode: Code.DataLoss, errorMessage: "oops" }),
    meet: (n: number, counter = 0n, barrierTimeoutInMs = 600_000n) =>
      tf.barrier({ barrierId: "b", sourceTask: task(n), counter, barrierTimeoutInMs }),
    show: () => api.getCoordinator({ id }),
    untilWaiting: (words: string, count = 1) => untilWaiting(api, id, words, count),
  };
}
