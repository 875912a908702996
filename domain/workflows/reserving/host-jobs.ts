import { create } from "@bufbuild/protobuf";
import { ImageSupport } from "../../../gen/muster/v1/capacity_pb.js";
import { type JobSpec, JobSpecSchema, Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { HOSTNAME_LABEL, labelOf } from "../../capacity/filters.js";
import type { Node } from "../../capacity/state.js";
import type { Context, Draft } from "../../decision.js";
import { jobEvent } from "../../jobs/events.js";
import { reservationEvent } from "../../reservations/events.js";
import { type Reserved, submitterOf } from "../../reservations/reservation.js";

/**
 * Runs its argument as a script. If that succeeds it stays, as a machine would: what the script
 * left in the background then lives until the next reset, and a host that reboots is noticed.
 */
const RUNNER = `printf %s "$1" >startup-script && chmod u+x startup-script || exit
case $1 in '#!'*) ./startup-script ;; *) "$(command -v bash || echo sh)" startup-script ;; esac || exit
exec sleep 2147483647`;

/** Each job has the script, and the addresses of all the hosts in its slice. */
const STEP = { hosts: 256, bytes: 2 ** 21 };
const ADDRESS_BYTES = 16;

interface Seat {
  readonly node: Node;
  readonly sliceIndex: number;
  readonly hostIndex: number;
}

function specFor({ spec, fullName, slices }: Reserved, { node, sliceIndex, hostIndex }: Seat): JobSpec {
  const { name = "", hosts = [] } = slices[sliceIndex] ?? {};
  const variables = {
    MUSTER_RESERVATION: fullName,
    MUSTER_SLICE: name,
    MUSTER_SLICE_INDEX: sliceIndex,
    MUSTER_SLICE_COUNT: slices.length,
    MUSTER_HOST_INDEX: hostIndex,
    MUSTER_SLICE_HOSTS: hosts.map(({ address }) => address).join(","),
  };
  const script = spec.startupScript.replace(/^\ufeff/, "").replaceAll("\r\n", "\n");
  const container = {
    name: "startup-script",
    image: node.spec.images === ImageSupport.REQUIRED ? spec.image : "",
    command: ["sh", "-c", RUNNER, "startup-script", script],
    env: Object.entries(variables).map(([key, value]) => ({ name: key, value: String(value) })),
  };
  const nodeSelector = { [HOSTNAME_LABEL]: labelOf(node, HOSTNAME_LABEL) ?? "" };
  return create(JobSpecSchema, {
    name: `${name}-host-${hostIndex}`,
    reservation: fullName,
    requeue: Requeue.NEVER,
    pods: [{ containers: [container], nodeSelector, tolerations: [{ anyValue: true }] }],
  });
}

/**
 * A job for each of the next hosts, leased at once: a cordon or a drain must not leave a reset unfinished.
 * `nodes` are in the order of the reservation's hosts.
 */
export function startHosts(
  reservation: Reserved,
  nodes: readonly Node[],
  { newId }: Context,
  firstHost = 0,
): Draft[] {
  const { spec } = reservation;
  const perSlice = nodes.length / spec.sliceCount;
  const home = { queue: spec.queue, jobSet: `reservation-${spec.name}`, ...submitterOf(reservation) };
  const events: Draft[] = [];
  const jobBytes = spec.startupScript.length + perSlice * ADDRESS_BYTES;
  const end = firstHost + Math.min(STEP.hosts, Math.ceil(STEP.bytes / jobBytes));
  const jobIds = nodes.slice(firstHost, end).map((node, offset) => {
    const index = firstHost + offset;
    if (spec.startupScript === "" && node.spec.images === ImageSupport.REQUIRED) return "";
    const id = newId();
    const seat = { node, sliceIndex: Math.floor(index / perSlice), hostIndex: index % perSlice };
    const run = {
      runId: newId(),
      attempt: 1,
      nodes: [{ cluster: node.cluster, name: node.name }],
      worldSize: 1,
    };
    events.push(
      jobEvent(id, { case: "jobSubmitted", value: { ...home, spec: specFor(reservation, seat) } }),
      jobEvent(id, { case: "runLeased", value: run }),
    );
    return id;
  });
  return [
    ...events,
    reservationEvent(reservation, {
      case: "reservationHostsStarted",
      value: { jobIds, firstHost, goesOn: end < nodes.length },
    }),
  ];
}
