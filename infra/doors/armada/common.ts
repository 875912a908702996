import { invalid, Refusal } from "../../../domain/refusal.js";
import { HealthCheckResponse_ServingStatus as ServingStatus } from "../../../gen/armada/health_pb.js";

export function required(value: string, path: string): string {
  if (value === "") throw invalid(path, "is required");
  return value;
}

export function serving(): { status: ServingStatus } {
  return { status: ServingStatus.SERVING };
}

/** For `catch`: makes a refusal name the field of Armada's request, and not that of Muster's command. */
export function renaming(rename: (path: string) => string): (error: unknown) => never {
  return (error) => {
    throw error instanceof Refusal ? new Refusal(error.code, error.problem, rename(error.path)) : error;
  };
}
