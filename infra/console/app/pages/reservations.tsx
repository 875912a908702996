import { type Reservation, ReservationState } from "../../../../gen/muster/v1/reservation_pb.js";
import { useQuery } from "../live.js";
import { Ago, Badge, Card, Empty, Loaded, Page } from "../parts/basics.js";
import { Pager, Table } from "../parts/table.js";
import { useRoute } from "../route.js";
import { api } from "../session.js";

const MAX_HOSTS_NAMED = 6;

function WhyWaiting({ name }: { name: string }) {
  const { data } = useQuery(name, (call) => api.reservations.explainReservation({ name }, call));
  return <>{data?.explanation?.summary}</>;
}

function hostsText({ slices }: Reservation): string {
  const hosts = slices.flatMap((slice) => slice.hosts.map(({ node }) => node));
  const more = hosts.length > MAX_HOSTS_NAMED ? ` and ${hosts.length - MAX_HOSTS_NAMED} more` : "";
  return hosts.length > 0 ? `Holds ${hosts.slice(0, MAX_HOSTS_NAMED).join(", ")}${more}` : "";
}

export function ReservationsPage() {
  const { at, key, param } = useRoute();
  const answer = useQuery(key, (call) =>
    api.reservations.listReservations({ at, pageToken: param("page") }, call),
  );
  return (
    <Page title="Reservations">
      <Loaded answer={answer}>
        {({ reservations, nextPageToken }) => (
          <Card>
            <Table
              rows={reservations}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No reservations" command="muster reservation create mine --accelerator v4-8">
                  A reservation holds whole slices of accelerators together.
                </Empty>
              }
              columns={{
                Reservation: ({ spec, fullName }) => <strong title={fullName}>{spec?.name}</strong>,
                State: ({ state }) => <Badge state={ReservationState[state]} />,
                Slices: ({ spec }) => `${spec?.sliceCount || 1} × ${spec?.accelerator}`,
                Cluster: ({ spec }) => spec?.cluster,
                Queue: ({ spec }) => spec?.queue,
                Owner: ({ owner }) => owner,
                "~Notes": (each) => (
                  <span class="dim">
                    {each.state === ReservationState.WAITING && !at ? (
                      <WhyWaiting name={each.fullName} />
                    ) : (
                      each.end?.message || hostsText(each)
                    )}
                  </span>
                ),
                "#Changed": ({ changeTime }) => <Ago time={changeTime} />,
              }}
            />
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
