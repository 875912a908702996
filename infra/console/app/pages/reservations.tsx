import { hostsOf } from "../../../../domain/reservations/reservation.js";
import { type Reservation, ReservationState } from "../../../../gen/muster/v1/reservation_pb.js";
import { someText } from "../format.js";
import { useQuery } from "../live.js";
import { Ago, Badge, Card, Empty, Loaded, Page } from "../parts/basics.js";
import { ReservationLink } from "../parts/links.js";
import { Pager, Table } from "../parts/table.js";
import { useRoute } from "../route.js";
import { api } from "../session.js";
import { readUnseen } from "../unseen.js";

const PAGE_SIZE = 25;
const MAX_HOSTS_NAMED = 6;
const { ACTIVE, SUSPENDED, FAILED, DELETED } = ReservationState;

/** Such as "The startup script failed on tpu-0: exited with code 3", or "". */
export function scriptProblem(reservation: Reservation): string {
  const failed = hostsOf(reservation).filter(({ problem }) => problem);
  const nodes = someText(
    failed.map(({ node }) => node),
    MAX_HOSTS_NAMED,
  );
  return failed[0] && reservation.state === ACTIVE
    ? `The startup script failed on ${nodes}: ${failed[0].problem}`
    : "";
}

export function ReservationBadge({ reservation }: { reservation: Reservation }) {
  if (scriptProblem(reservation)) return <span class="badge bad">active, script failed</span>;
  return <Badge state={ReservationState[reservation.state]} />;
}

function Awaited({ name }: { name: string }) {
  const { data } = useQuery(name, (call) => api.reservations.explainReservation({ name }, call), "long");
  return <>{data?.explanation?.summary}</>;
}

function Note({ reservation }: { reservation: Reservation }) {
  const { at } = useRoute();
  if (!at && ![ACTIVE, SUSPENDED, FAILED, DELETED].includes(reservation.state))
    return <Awaited name={reservation.fullName} />;
  const nodes = someText(
    hostsOf(reservation).map(({ node }) => node),
    MAX_HOSTS_NAMED,
  );
  return <>{scriptProblem(reservation) || reservation.end?.message || (nodes && `Holds ${nodes}`)}</>;
}

export function ReservationsPage() {
  const { at, key, param } = useRoute();
  const answer = useQuery(key, async (call) => {
    const page = await api.reservations.listReservations(
      { at, pageSize: PAGE_SIZE, pageToken: param("page") },
      call,
    );
    return {
      ...page,
      unseen: await readUnseen({ noun: "reservations" }, call),
    };
  });
  return (
    <Page title="Reservations">
      <Loaded answer={answer}>
        {({ reservations, nextPageToken, unseen }) => (
          <Card>
            <Table
              rows={reservations}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No reservations" command="muster reservation create --help" unseen={unseen}>
                  A reservation holds whole slices of accelerators together.
                </Empty>
              }
              columns={{
                Reservation: ({ fullName }) => <ReservationLink fullName={fullName} />,
                State: (each) => <ReservationBadge reservation={each} />,
                Slices: ({ spec }) => `${spec?.sliceCount || 1} × ${spec?.accelerator}`,
                Cluster: ({ spec }) => spec?.cluster,
                Queue: ({ spec }) => spec?.queue,
                Owner: ({ owner }) => owner,
                "~Notes": (each) => <Note reservation={each} />,
                "#Changed": ({ changeTime }) => <Ago time={changeTime} />,
              }}
            />
            {unseen && reservations.length > 0 && <p class="remark">{unseen}</p>}
            <Pager next={nextPageToken} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
