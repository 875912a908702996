import { invalid, quoted, Refusal } from "../../../domain/refusal.js";

/** A location is a cluster. */
export interface Parent {
  readonly project: string;
  readonly cluster: string;
}

export type Collection = "queuedResources" | "nodes" | "acceleratorTypes" | "operations";

const PARENT_FORM = "projects/PROJECT/locations/LOCATION";

export function parentName({ project, cluster }: Parent): string {
  return `projects/${project}/locations/${cluster}`;
}

export function nameOf(parent: Parent, collection: Collection, id: string): string {
  return `${parentName(parent)}/${collection}/${id}`;
}

export function parseParent(text: string, path: string): Parent {
  const [, project, cluster] = /^projects\/([^/]+)\/locations\/([^/]+)$/.exec(text) ?? [];
  if (!project || !cluster) throw invalid(path, `${quoted(text)} is not of the form ${PARENT_FORM}`);
  return { project, cluster };
}

/** In a listing, the location "-" means all. */
export function parseScope(text: string, path: string): Parent {
  const { project, cluster } = parseParent(text, path);
  return { project, cluster: cluster === "-" ? "" : cluster };
}

export function parseName(text: string, collection: Collection): Parent & { readonly id: string } {
  const [, project, cluster, found, id] =
    /^projects\/([^/]+)\/locations\/([^/]+)\/(\w+)\/([^/]+)$/.exec(text) ?? [];
  if (project && cluster && id && found === collection) return { project, cluster, id };
  throw invalid("name", `${quoted(text)} is not of the form ${PARENT_FORM}/${collection}/ID`);
}

export function noSuch(name: string): Refusal {
  return new Refusal("not-found", `${quoted(name)} does not exist`);
}

/** For `catch`: gives a refusal the name that its field has in this API. */
export function renamedBy(paths: Readonly<Record<string, string>>): (error: unknown) => never {
  const all: Record<string, string> = {
    requestId: "request_id",
    pageSize: "page_size",
    pageToken: "page_token",
    ...paths,
  };
  return (error) => {
    throw error instanceof Refusal
      ? new Refusal(error.code, error.problem, all[error.path] ?? error.path)
      : error;
  };
}
