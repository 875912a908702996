// The package's `muster`.
import { connect } from "./connection.js";
import { readOutput, submitJobs, watchJobs } from "./jobs.js";
import { type Services, servicesOver } from "./services.js";
import { tailLog } from "./tail.js";
import { resolveTarget } from "./target.js";

export * from "./vocabulary.js";

/** What is left out is found as the command line finds it. */
export interface ClientOptions {
  /** Several, for the replicas of one cell. */
  readonly address?: string | readonly string[];
  readonly token?: string;
  /** The path of a file of certificates to trust. */
  readonly tlsCa?: string;
  /** The server's own authority, as `muster token create` prints it. */
  readonly tlsPin?: string;
}

type Bound<Call> = Call extends (connection: never, ...rest: infer Rest) => infer Result
  ? (...rest: Rest) => Result
  : never;

/** Beside the plain services, it has calls that go on through a server's restart or failover. */
export interface MusterClient extends Services {
  /** Stores each job once, however often it has to try. */
  readonly submit: Bound<typeof submitJobs>;
  /** Each selected job as it is now, and whenever it changes. */
  readonly watch: Bound<typeof watchJobs>;
  /** A run's output, each byte once. */
  readonly output: Bound<typeof readOutput>;
  /** The selected events in order, each once. */
  readonly tail: Bound<typeof tailLog>;
  /** Ends every call in progress. */
  close(): void;
}

export function createMusterClient({ address, token, tlsCa, tlsPin }: ClientOptions = {}): MusterClient {
  const addresses = typeof address === "string" ? [address] : address;
  const connection = connect(resolveTarget({ addresses, token, caPath: tlsCa, pin: tlsPin }));
  return {
    ...servicesOver(connection.transport),
    submit: (request) => submitJobs(connection, request),
    watch: (request, signal) => watchJobs(connection, request, signal),
    output: (request, signal) => readOutput(connection, request, signal),
    tail: (request, signal) => tailLog(connection, request, signal),
    close: () => connection.close(),
  };
}
