// Real `muster` processes, from dist/, for end-to-end tests.
import { randomUUID } from "node:crypto";
import type { DescService, MessageInitShape } from "@bufbuild/protobuf";
import { afterAll, beforeAll } from "vitest";
import { type Job, JobService, type NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import { NodeService, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { type Connection, connect } from "../../infra/client/connection.js";
import { findLocalServers } from "../../infra/client/local-server.js";
import { eventually, freePort, type Process } from "./process.js";
import { Sandbox } from "./sandbox.js";

export { eventually, freePort, Process } from "./process.js";
export { MUSTER, ROOT, Sandbox } from "./sandbox.js";

export interface MusterOptions {
  /** `dev` has an agent of its own. With `serve`, the default, call `startAgent`. */
  verb?: "serve" | "dev";
  /** More flags for the server. */
  args?: string[];
  /** Kafka brokers. Each Muster gets a topic of its own. */
  kafka?: string;
  /** For servers that share a log. */
  topic?: string;
}

export interface AgentOptions {
  /** The node's name, which also names its directory. */
  node?: string;
  /** More flags. They override the defaults: 8 CPUs and 8Gi. */
  args?: string[];
  /** Most tests' users have no Unix account, so this is "self" unless given. "" leaves the flag out. */
  runAs?: string;
  env?: NodeJS.ProcessEnv;
}

const ENDED = [JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED];

/** A job of one pod that runs a shell script. */
export function shellJob(script: string, job: MessageInitShape<typeof NewJobSchema> = {}) {
  const containers = [{ name: "main", command: ["sh", "-c", script] }];
  const pods = [{ containers, requests: { cpu: "100m" }, graceSeconds: 1 }];
  return { ...job, spec: { pods, ...job.spec } } as MessageInitShape<typeof NewJobSchema>;
}

/** A server in a sandbox, whose `cli`, `ok` and `json` find its token unaided, as its user's would. */
export class Muster extends Sandbox {
  readonly serverDir = this.path("server");
  readonly topic: string;
  /** HOST:PORT. */
  readonly address: string;
  readonly url: string;
  /** The admin token; empty under `--no-auth`. */
  token = "";
  server!: Process;
  private readonly connections: Connection[] = [];
  readonly connection: Connection;

  constructor(
    readonly port: number,
    private readonly options: MusterOptions = {},
  ) {
    super();
    this.topic = options.topic ?? `muster-${randomUUID()}`;
    this.address = `127.0.0.1:${port}`;
    this.url = `http://${this.address}`;
    // While the server is down, a client would otherwise try the default port, which is not the test's.
    this.env.MUSTER_ADDRESS = this.address;
    this.connection = this.connectAs(() => this.token);
  }

  /** `--dir`, and the flags that name the Kafka topic if there is one. */
  get logArgs(): string[] {
    const { kafka } = this.options;
    return ["--dir", this.serverDir, ...(kafka ? ["--kafka", kafka, "--topic", this.topic] : [])];
  }

  get jobs() {
    return this.client(JobService);
  }

  get queues() {
    return this.client(QueueService);
  }

  get nodes() {
    return this.client(NodeService);
  }

  get log() {
    return this.client(LogService);
  }

  /** A typed client with the admin token. */
  client<Service extends DescService>(service: Service) {
    return this.connection.client(service);
  }

  /** A connection with another token, or none. */
  connectAs(token?: string | (() => string)): Connection {
    const connection = connect({ addresses: [this.url], token });
    this.connections.push(connection);
    return connection;
  }

  /** Starts the server, always on the same port and directory, and waits until it is ready. */
  async start(args = this.options.args ?? []): Promise<void> {
    const server = this.spawn([
      this.options.verb ?? "serve",
      ...this.logArgs,
      "--listen",
      this.address,
      ...args,
    ]);
    this.server = server;
    const found = await server.until(() =>
      findLocalServers(this.stateDir).find(({ pid }) => pid === server.pid),
    );
    this.token = found.token;
    await server.until(async () => (await fetch(`${this.url}/readyz`)).ok);
  }

  /** Pass "SIGKILL" for a crash. */
  async restart(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    await this.server.stop(signal);
    await this.start();
  }

  agentDir(node = "node-1"): string {
    return this.path("agents", node);
  }

  /** Starts an agent and waits until its node is ready. Call it with the same node to restart one. */
  async startAgent({ node = "node-1", args = [], runAs = "self", env }: AgentOptions = {}): Promise<Process> {
    const flags = ["--dir", this.agentDir(node), "--node", node, "--cpu", "8", "--memory", "8Gi"];
    if (runAs) flags.push("--run-as", runAs);
    const agent = this.spawn(["agent", "--address", this.address, ...flags, ...args], { env });
    await agent.until(async () => {
      const { nodes } = await this.nodes.listNodes({});
      return nodes.some(({ spec, state }) => spec?.name === node && state === NodeState.READY);
    });
    return agent;
  }

  /** Submits a `shellJob`, and returns its id. */
  async submit(script: string, job?: MessageInitShape<typeof NewJobSchema>): Promise<string> {
    const { jobs } = await this.jobs.submitJobs({ jobs: [shellJob(script, job)] });
    return jobs[0]?.jobId as string;
  }

  /** Waits until the job is in one of the states. Fails at once if it ends in another. */
  async untilState(jobId: string, ...states: JobState[]): Promise<Job> {
    const job = await eventually(async () => {
      const job = await this.jobs.getJob({ jobId });
      if ([...states, ...ENDED].includes(job.state)) return job;
      throw new Error(`job ${jobId} is still ${JobState[job.state]}`);
    });
    if (states.includes(job.state)) return job;
    throw new Error(`job ${jobId} ended as ${JobState[job.state]}: ${job.failure?.message}`);
  }

  untilEnded(jobId: string): Promise<Job> {
    return this.untilState(jobId, ...ENDED);
  }

  /** What the job's latest run has printed so far, on both streams. */
  async output(jobId: string): Promise<string> {
    const chunks: Uint8Array[] = [];
    for await (const { data } of this.jobs.readOutput({ jobId })) chunks.push(data);
    return Buffer.concat(chunks).toString();
  }

  override async close(): Promise<void> {
    for (const connection of this.connections) connection.close();
    await super.close();
  }
}

/** The caller closes it. */
export async function startMuster(options: MusterOptions = {}): Promise<Muster> {
  const muster = new Muster(await freePort(), options);
  try {
    await muster.start();
  } catch (error) {
    await muster.close();
    throw error;
  }
  return muster;
}

/** One Muster for the tests of the enclosing suite. Use it only inside tests and later hooks. */
export function useMuster(
  options: MusterOptions | (() => MusterOptions | Promise<MusterOptions>) = {},
): Muster {
  let muster: Muster | undefined;
  beforeAll(async () => {
    muster = await startMuster(typeof options === "function" ? await options() : options);
  });
  afterAll(() => muster?.close());
  return new Proxy({} as Muster, {
    get(_, name) {
      const member = Reflect.get(muster as Muster, name);
      return typeof member === "function" ? member.bind(muster) : member;
    },
  });
}
