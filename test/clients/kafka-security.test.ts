// Two servers that speak TLS to each other, on a broker that wants TLS, a client certificate and SASL.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { Code } from "@connectrpc/connect";
import { afterAll, beforeAll, expect, test } from "vitest";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { connect } from "../../infra/client/connection.js";
import { freePorts } from "../support/free-ports.js";
import { startKafkaCluster } from "../support/kafka-cluster.js";
import { eventually, type Process, Sandbox, shellJob } from "../support/muster.js";

const TOKEN = "one-admin-token-for-both-servers";
const sandbox = new Sandbox();
const TLS = ["--kafka-ca", "ca.pem", "--kafka-cert", "a.pem", "--kafka-key", "a.key"];
const sasl = (mechanism: string, file = "password") => [
  ...["--kafka-sasl", mechanism, "--kafka-user", "muster", "--kafka-password-file", file],
];
let kafka: Awaited<ReturnType<typeof startKafkaCluster>>;
const servers: { process: Process; jobs; close(): void }[] = [];

beforeAll(async () => {
  const openssl = (args: string) =>
    execFileSync("openssl", args.split(" "), { cwd: sandbox.dir, stdio: "pipe" });
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
  openssl(`${request} -subj /CN=lab -keyout ca.key -out ca.pem`);
  for (const name of ["broker", "a", "b"]) {
    openssl(
      `${request} -subj /CN=${name} -keyout ${name}.key -out ${name}.pem -CA ca.pem -CAkey ca.key ` +
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
  }
  const text = (name: string) => readFileSync(sandbox.path(name), "utf8");
  const login = (module: string) => `org.apache.kafka.common.security.${module} required`;
  sandbox.write("password", "\ufeffs3cret\r\n");
  sandbox.write("wrong", "guess");
  kafka = await startKafkaCluster({
    protocol: "SASL_SSL",
    formatFlags: ["--add-scram", "SCRAM-SHA-512=[name=muster,password=s3cret]"],
    settings: {
      "ssl.keystore.type": "PEM",
      "ssl.keystore.location": sandbox.write("keystore.pem", text("broker.key") + text("broker.pem")),
      "ssl.truststore.type": "PEM",
      "ssl.truststore.location": sandbox.path("ca.pem"),
      "listener.name.client.ssl.client.auth": "required",
      "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
      "sasl.mechanism.inter.broker.protocol": "PLAIN",
      "listener.name.client.plain.sasl.jaas.config": `${login("plain.PlainLoginModule")} username="muster" password="s3cret" user_muster="s3cret";`,
      "listener.name.client.scram-sha-512.sasl.jaas.config": `${login("scram.ScramLoginModule")};`,
    },
  });
  const ports = await freePorts(2);
  for (const [name, mechanism] of Object.entries({ a: "plain", b: "SCRAM-SHA-512" })) {
    const address = `127.0.0.1:${ports.pop()}`;
    sandbox.write(`${name}/admin-token`, TOKEN, 0o600);
    const process = sandbox.spawn([
      ...["serve", "--dir", name, "--listen", address, "--snapshot-every", "1"],
      ...["--tls-cert", `${name}.pem`, "--tls-key", `${name}.key`, "--tls-ca", "ca.pem"],
      ...["--kafka", kafka.brokers, ...TLS, ...sasl(mechanism)],
    ]);
    await process.printed("listening");
    const connection = connect({ addresses: [`https://${address}`], token: TOKEN, ca: text("ca.pem") });
    servers.push({ process, jobs: connection.client(JobService), close: () => connection.close() });
  }
});
afterAll(async () => {
  for (const server of servers) server.close();
  await sandbox.close();
  await kafka?.close();
});

const submit = async ({ jobs }, clientId: string) =>
  (await jobs.submitJobs({ jobs: [shellJob("true", { clientId })] })).jobs[0].jobId;

test("a follower forwards over TLS, and snapshots and backups use the same credentials", async () => {
  const [writer, follower] = servers;
  const jobId = await submit(follower, "first");
  expect((await writer.jobs.getJob({ jobId })).id).toBe(jobId);
  await follower.process.printed("took a snapshot");
  const { position } = await sandbox.json(["backup", "copy", "--dir", "a", ...TLS, ...sasl("plain")]);
  expect(Number(position)).toBeGreaterThan(2);
});

test.each([
  ["a wrong password", [...TLS, ...sasl("plain", "wrong")], /cannot be used: .*Invalid username or password/],
  ["an authority that is not trusted", ["--kafka-tls", ...sasl("plain")], /cannot be used: .*certificate/],
  ["a user without a password", [...TLS, "--kafka-sasl", "plain", "--kafka-user", "x"], /SASL needs/],
])("%s stops a server with one line", async (_, flags, problem) => {
  const { code, stderr } = await sandbox.cli([
    "serve",
    "--dir",
    "c",
    "--listen",
    "127.0.0.1:0",
    "--kafka",
    kafka.brokers,
    ...flags,
  ]);
  expect([code, stderr.trimEnd().split("\n")]).toEqual([1, [expect.stringMatching(problem)]]);
});

test("while Kafka is away every server gives UNAVAILABLE; they recover by themselves, and lose nothing", async () => {
  const before = await submit(servers[0], "before");
  await kafka.nodes[0].kill();
  const calls = servers.flatMap((server) => [
    submit(server, "during"),
    server.jobs.getJob({ jobId: before }),
  ]);
  expect(await Promise.allSettled(calls)).toMatchObject(
    Array(4).fill({ reason: { code: Code.Unavailable } }),
  );

  await kafka.nodes[0].start();
  for (const server of servers) {
    await eventually(() => submit(server, "during"));
    const { jobs } = await eventually(() => server.jobs.listJobs({}));
    expect(
      jobs
        .map(({ clientId }) => clientId)
        .filter((id) => id !== "first")
        .sort(),
    ).toEqual(["before", "during"]);
  }
});
