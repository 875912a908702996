import { create } from "@bufbuild/protobuf";
import { invalid } from "../../../domain/refusal.js";
import { IngressType, type JobSubmitRequestItem, ServiceType } from "../../../gen/armada/job_pb.js";
import { type Exposure, ExposureKind, ExposureSchema, type Pod } from "../../../gen/muster/v1/spec_pb.js";
import { checkPort } from "../kubernetes/pod.js";

/** An item's ingresses, and then its services. */
export function toExposures(item: JobSubmitRequestItem, pods: readonly Pod[], path: string): Exposure[] {
  const declared = new Set(pods.flatMap((pod) => pod.containers.flatMap(({ ports }) => ports)));
  const taken = new Set<number>();
  const ingresses = item.ingress.map(
    ({ type, ports, annotations, tlsEnabled, certName, useClusterIP }, index) => {
      const here = `${path}.ingress[${index}].ports`;
      if (ports.length === 0) throw invalid(here, "an ingress needs at least one port");
      checkDeclared(ports, declared, here);
      const repeated = ports.find((port) => taken.has(port));
      if (repeated) throw invalid(here, `port ${repeated} is in an earlier ingress too`);
      for (const port of ports) taken.add(port);
      const kind = type === IngressType.NodePortOf2021 ? ExposureKind.NODE_PORT : ExposureKind.INGRESS;
      return create(ExposureSchema, {
        kind,
        ports,
        annotations,
        tls: tlsEnabled,
        certName,
        clusterIp: useClusterIP,
      });
    },
  );
  const services = item.services.map(({ type, ports, name }, index) => {
    checkDeclared(ports, declared, `${path}.services[${index}].ports`);
    const kind = type === ServiceType.Headless ? ExposureKind.HEADLESS : ExposureKind.NODE_PORT;
    return create(ExposureSchema, { kind, ports, name });
  });
  return [...ingresses, ...services];
}

function checkDeclared(ports: readonly number[], declared: ReadonlySet<number>, path: string): void {
  for (const [index, port] of ports.entries()) {
    checkPort(port, `${path}[${index}]`);
    if (!declared.has(port)) {
      throw invalid(`${path}[${index}]`, `no container declares port ${port}; add it to a container's ports`);
    }
  }
}
