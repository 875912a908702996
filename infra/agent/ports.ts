import type { Assignment } from "../../gen/muster/v1/agent_service_pb.js";

/** Among several pods, an exposed port belongs to those that declare it. */
export function ownPorts({ pod, worldSize }: Assignment, exposed: readonly number[]): number[] {
  return exposed.filter(
    (port) => worldSize <= 1 || pod?.containers.some(({ ports }) => ports.includes(port)),
  );
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
