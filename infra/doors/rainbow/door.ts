import { invalid, quoted, Refusal } from "../../../domain/refusal.js";
import { matchClusters } from "../../../domain/workflows/federation/matching.js";
import {
  MemoryGraph,
  SatisfyResponse_ResultType as Result,
  SatisfyResponseSchema,
} from "../../../gen/rainbow/memory_pb.js";
import { RainbowScheduler } from "../../../gen/rainbow/rainbow_pb.js";
import type { Core } from "../../engine/core.js";
import { MAX_GRAPH_MEBIBYTES } from "../../formats/jgf.js";
import { MAX_JOBSPEC_BYTES, parseJobspec } from "../../formats/jobspec.js";
import { CALLER, type Door, type Service, service } from "../../rpc/door.js";
import { jobHandlers } from "./jobs.js";
import { registrationHandlers } from "./registration.js";
import { orRefusal } from "./wire.js";

const OWN = "own-credentials";

function schedulerService(core: Core, sharedSecret: string): Service {
  return service(
    RainbowScheduler,
    {
      ...{ register: OWN, registerSubsystem: OWN, updateState: OWN, delete: OWN, deleteSubsystem: OWN },
      ...{ submitJob: OWN, requestJobs: OWN, receiveJobs: OWN, acceptJobs: OWN },
    },
    { ...registrationHandlers(core, sharedSecret), ...jobHandlers(core) },
  );
}

function graphService({ engine }: Core, isPublic: boolean): Service {
  async function satisfy(payload: string, matcher: string) {
    if (matcher !== "" && matcher !== "match") throw invalid("matcher", `${quoted(matcher)} is not "match"`);
    const jobspec = parseJobspec(payload, "payload");
    const all = await engine.read((state) => matchClusters(state, jobspec));
    const clusters = all.filter(({ matches }) => matches).map(({ name }) => name);
    const totals = {
      totalClusters: all.length,
      totalMatches: clusters.length,
      totalMismatches: all.length - clusters.length,
    };
    return { clusters, status: Result.SUCCESS, ...totals };
  }
  return service(
    MemoryGraph,
    { satisfy: isPublic ? "public" : "user-or-stranger" },
    {
      satisfy({ payload, matcher }, { values }) {
        if (!isPublic && !values.get(CALLER)) {
          throw new Refusal(
            "unauthenticated",
            "Satisfy tells the clusters' names and sizes, so it needs a token, or a server with --rainbow-public-satisfy",
          );
        }
        return orRefusal(
          SatisfyResponseSchema,
          () => ({ status: Result.ERROR }),
          () => satisfy(payload, matcher),
        );
      },
    },
  );
}

function closed({ descriptor, rpcs }: Service): Service {
  const impl = (): never => {
    throw new Refusal(
      "unimplemented",
      "this server serves Rainbow's API only when started with --rainbow-secret",
    );
  };
  return { descriptor, rpcs: rpcs.map((rpc) => ({ ...rpc, impl })) };
}

/** Without a shared secret, each call says how to set one. */
export function rainbowDoors(core: Core, sharedSecret = "", publicSatisfy = false): Door[] {
  const [scheduler, graph] = [schedulerService(core, sharedSecret), graphService(core, publicSatisfy)];
  if (sharedSecret === "") return [{ services: [closed(scheduler), closed(graph)] }];
  return [
    { services: [scheduler], maxMessageBytes: MAX_GRAPH_MEBIBYTES * 2 ** 20 },
    { services: [graph], maxMessageBytes: 2 * MAX_JOBSPEC_BYTES },
  ];
}
