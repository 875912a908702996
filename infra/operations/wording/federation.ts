import { plural } from "../../../domain/text.js";
import { ClusterKind, type FederationEvent } from "../../../gen/muster/v1/federation_pb.js";

export function summarizeFederation({ cluster: name, kind }: FederationEvent): string {
  const cluster = `cluster ${name}`;
  switch (kind.case) {
    case "clusterRegistered": {
      if (kind.value.kind === ClusterKind.AGENTS) return `${cluster} was registered, for its agents`;
      const resources = Object.entries(kind.value.resources).map(([type, amount]) => `${type}=${amount}`);
      return `${cluster} was registered, with ${resources.join(", ")}`;
    }
    case "clusterQueueSet":
      return `the jobs of ${cluster} go to ${kind.value.queue ? `queue ${kind.value.queue}` : "the usual queue"}`;
    case "clusterCredentialsRenewed": {
      const renewed = [kind.value.tokenHash && "token", kind.value.secretHash && "secret"].filter(Boolean);
      return `${cluster} has a new ${renewed.join(" and ")}`;
    }
    case "clusterStateUpdated":
      return `${cluster} reported ${Object.keys(kind.value.changes ?? {}).join(", ")}`;
    case "clusterDeleted":
      return `${cluster} was deleted`;
    case "subsystemRegistered":
      return `${cluster} registered subsystem ${kind.value.name}`;
    case "subsystemDeleted":
      return `${cluster} deleted subsystem ${kind.value.name}`;
    case "jobRouted": {
      const { jobId, alias, algorithm, candidates } = kind.value;
      const how = algorithm && `, by ${algorithm} selection from ${plural(candidates, "cluster")}`;
      return `job ${jobId} goes to ${cluster} as Rainbow job ${alias}${how}`;
    }
    case "jobAccepted":
      return `${cluster} accepted job ${kind.value.jobId}`;
    case undefined:
      return "";
  }
}
