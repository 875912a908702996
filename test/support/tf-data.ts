import { type Client, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import {
  DispatcherService,
  ProcessingModeDef_ShardingPolicy as Policy,
} from "../../gen/tf_data/dispatcher_pb.js";
import { freePort, type MusterOptions, startMuster } from "./muster.js";

export type DispatcherClient = Client<typeof DispatcherService>;

export function dispatcherAt(address: string): DispatcherClient {
  return createClient(DispatcherService, createGrpcTransport({ baseUrl: `http://${address}` }));
}

/** A Muster with a dispatcher, for this test alone. */
export async function startDispatcher({ args = [], ...options }: MusterOptions = {}, flag = "--tf-data") {
  const address = `127.0.0.1:${await freePort()}`;
  const muster = await startMuster({ ...options, args: [flag, address, ...args] });
  onTestFinished(() => muster.close());
  const api = muster.client(TfDataService);
  const latest = async () => {
    const { iterations } = await api.listTfDataIterations({});
    return api.getTfDataIteration({ iterationId: iterations[0]?.iterationId });
  };
  return { muster, address, api, latest };
}

/** Registers a graph and starts a dynamic iteration of it, as a trainer would. */
export async function startIteration(dispatcher: DispatcherClient, graph: Uint8Array, jobName?: string) {
  const { datasetId } = await dispatcher.getOrRegisterDataset({ dataset: { graph } });
  const processingModeDef = { shardingPolicy: Policy.DYNAMIC };
  const { jobId } = await dispatcher.getOrCreateJob({ datasetId, processingModeDef, jobName });
  const { iterationClientId } = await dispatcher.getOrCreateIteration({ jobId, repetition: 1n });
  return { datasetId, jobId, iterationClientId };
}

export function numberIn({ split }: { split?: { tensorContent: Uint8Array } }): number | undefined {
  return split && Number(Buffer.from(split.tensorContent).readBigInt64LE());
}
