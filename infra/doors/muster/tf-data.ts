import { deleteDataset, poolToDeleteFrom } from "../../../domain/tf-data/clean-up.js";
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
      deleteTfDataDataset: "user",
    },
    {
      listTfDataIterations: (request, context) =>
        query((views) => listIterations(views, callerOf(context), request)),
      getTfDataIteration: (request, context) =>
        query((views) => requireIteration(views, callerOf(context), request)),
      listTfDataWorkers: ({ includeDropped }, context) =>
        query((views) => ({ workers: listWorkers(views, callerOf(context), includeDropped) })),
      listTfDataDatasets: (request, context) =>
        query((views) => listDatasets(views, callerOf(context), request)),
      async deleteTfDataDataset({ datasetId, owner }, context) {
        await engine.execute(callerOf(context), ({ tfData }, { caller }) =>
          deleteDataset(poolToDeleteFrom(tfData, caller, datasetId, owner), datasetId),
        );
        return {};
      },
    },
    { queries: ["listTfDataIterations", "getTfDataIteration", "listTfDataWorkers", "listTfDataDatasets"] },
  );
}
