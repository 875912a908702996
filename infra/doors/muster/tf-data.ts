import { deleteDataset } from "../../../domain/tf-data/clean-up.js";
import { poolOf } from "../../../domain/tf-data/state.js";
import { TfDataService } from "../../../gen/muster/v1/tf_data_service_pb.js";
import {
  listDatasets,
  listIterations,
  listWorkers,
  requireIteration,
} from "../../../projections/queries/tf-data.js";
import type { Core } from "../../engine/core.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function tfDataService({ engine, query }: Core): Service {
  return service(
    TfDataService,
    {
      listTfDataIterations: "user",
      getTfDataIteration: "user",
      listTfDataWorkers: "user",
      listTfDataDatasets: "user",
      deleteTfDataDataset: "admin",
    },
    {
      listTfDataIterations: (request) => query((views) => listIterations(views, request)),
      getTfDataIteration: ({ iterationId }) => query((views) => requireIteration(views, iterationId)),
      listTfDataWorkers: ({ includeDropped }) =>
        query((views) => ({ workers: listWorkers(views, includeDropped) })),
      listTfDataDatasets: (request) => query((views) => listDatasets(views, request)),
      async deleteTfDataDataset({ datasetId }, context) {
        await engine.execute(callerOf(context), ({ tfData }) =>
          deleteDataset(poolOf(tfData, tfData.legacy.datasets.has(datasetId)), datasetId),
        );
        return {};
      },
    },
    { queries: ["listTfDataIterations", "getTfDataIteration", "listTfDataWorkers", "listTfDataDatasets"] },
  );
}
