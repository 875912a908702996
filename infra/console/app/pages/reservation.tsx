import { durationMs } from "@bufbuild/protobuf/wkt";
import { plural } from "../../../../domain/text.js";
import type { Explanation } from "../../../../gen/muster/v1/explanation_pb.js";
import { type Reservation, ReservationState } from "../../../../gen/muster/v1/reservation_pb.js";
import { durationText, timeText } from "../../../support/time.js";
import { pairsText } from "../../../support/words.js";
import { capitalized, resourcesText } from "../format.js";
import { useQuery } from "../live.js";
import { Card, Empty, Facts, Loaded, Notice, Page, toneOf } from "../parts/basics.js";
import { JobLink, NodeLink } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { hrefTo, useRoute } from "../route.js";
import { api } from "../session.js";
import { ReservationBadge, scriptProblem } from "./reservations.js";

interface Explained {
  readonly reservation: Reservation;
  /** Undefined in the past. */
  readonly explanation: Explanation | undefined;
}

function Why({ reservation, explanation }: Explained) {
  const problem = scriptProblem(reservation);
  const summary = (problem && `${problem}.`) || explanation?.summary || reservation.end?.message;
  if (!summary) return null;
  const { placeInQueue = 0, readyJobs, details = [] } = explanation ?? {};
  const place =
    placeInQueue > 0 ? [`It is number ${placeInQueue} of ${readyJobs} in line for such slices.`] : [];
  const remedy = problem
    ? [`It still holds its hosts. "muster reservation reset ${reservation.fullName}" runs the script again.`]
    : [];
  const points = [...place, ...details, ...remedy];
  return (
    <Notice tone={problem ? "bad" : toneOf(ReservationState[reservation.state] ?? "")}>
      <strong>{capitalized(summary)}</strong>
      {points.length > 0 && (
        <ul>
          {points.map((point) => (
            <li key={point}>{point}</li>
          ))}
        </ul>
      )}
    </Notice>
  );
}

function Hosts({ reservation: { slices, spec } }: { reservation: Reservation }) {
  return (
    <Card title="Hosts">
      <Table
        rows={slices.flatMap(({ slice, hosts }) => hosts.map((host) => ({ slice, ...host })))}
        keyOf={({ node }) => node}
        empty={<Empty title="It holds no hosts" />}
        columns={{
          Node: ({ node }) => <NodeLink node={{ cluster: spec?.cluster ?? "", name: node }} />,
          Slice: ({ slice }) => slice,
          Address: ({ address }) => address,
          "~Startup script": ({ jobId, problem }) =>
            jobId && <JobLink id={jobId}>{capitalized(problem) || "Its job and output"}</JobLink>,
        }}
      />
    </Card>
  );
}

function About({ reservation }: { reservation: Reservation }) {
  const { spec, owner } = reservation;
  if (!spec) return null;
  const facts = {
    Name: reservation.fullName,
    "Asks for": `${plural(spec.sliceCount, spec.spot ? "spot slice" : "slice")} of ${spec.accelerator}`,
    Holds: resourcesText(reservation.resources),
    Queue: <a href={hrefTo("jobs", "", { queue: spec.queue })}>{spec.queue}</a>,
    Owner: owner,
    Created: timeText(reservation.createTime),
    Granted: timeText(reservation.grantTime),
    Changed: timeText(reservation.changeTime),
    "Start after": timeText(spec.startAfterTime),
    "Start by": timeText(spec.startByTime),
    "Held at least": spec.minDuration && durationText(durationMs(spec.minDuration)),
    Resets: reservation.resets || "",
    Labels: pairsText(spec.labels),
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}

export function ReservationPage() {
  const { at, id: name, param } = useRoute();
  const answer = useQuery(param("at"), async (call): Promise<Explained> => {
    const reservation = await api.reservations.getReservation({ name, at }, call);
    const explained = at ? undefined : await api.reservations.explainReservation({ name }, call);
    return { reservation, explanation: explained?.explanation };
  });
  const shown = answer.data?.reservation;
  return (
    <Page
      title={shown?.spec?.name ?? "Reservation"}
      beside={shown && <ReservationBadge reservation={shown} />}
    >
      <Loaded answer={answer}>
        {({ reservation, explanation }) => (
          <>
            <Why reservation={reservation} explanation={explanation} />
            <div class="columns">
              <div>
                <Hosts reservation={reservation} />
                {reservation.spec?.startupScript && (
                  <Card title="Startup script">
                    <pre class="script">{reservation.spec.startupScript}</pre>
                  </Card>
                )}
              </div>
              <About reservation={reservation} />
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
