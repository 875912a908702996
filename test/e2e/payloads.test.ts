import { randomBytes, randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Role } from "../../gen/muster/v1/access_pb.js";
import { BackupService } from "../../gen/muster/v1/backup_service_pb.js";
import { PayloadService } from "../../gen/muster/v1/payload_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import { environmentPayload, newPayload, sendPayload } from "../../infra/client/payloads.js";
import { describeBackEnds } from "../support/back-ends.js";
import { eventually, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

function filesWith(dir: string, text: string): string[] {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files
    .filter(({ parentPath, name }) => readFileSync(join(parentPath, name)).includes(text))
    .map(({ name }) => name);
}

async function* only<T>(item: T) {
  yield item;
}

describeBackEnds("payloads", (backEnd) => {
  const muster = useMuster(async () => ({ ...(await backEnd()), args: ["--keep-payloads", "1s"] }));
  beforeAll(async () => {
    await muster.startAgent();
  });

  test("a secret reaches its job through a restart, is in neither the log nor the read models, and is deleted in time", async () => {
    const [given, exported] = [`given ${randomUUID()}`, `exported\n${randomUUID()}`];
    await muster.queues.cordonQueue({ name: "default", cordoned: true });
    const script =
      'printf "%s|%s|%s|%s" "$GIVEN" "$EXPORTED" "$MUSTER_TOKEN$ALIAS" "$MUSTER_QUEUE" > seen; exit 3';
    const env = {
      EXPORTED: exported,
      GIVEN: "overridden",
      MUSTER_TOKEN: muster.token,
      ALIAS: muster.token,
      MUSTER_QUEUE: "stale",
    };
    const jobId = await muster.ok(
      ["run", "--detach", "--export", "--env", `GIVEN=${given}`, "--", "sh", "-c", script],
      { env },
    );
    await muster.restart("SIGKILL");
    await muster.ok(["backup", "copy"]);
    expect([given, exported].map((secret) => filesWith(muster.path("copy"), secret))).toEqual([
      ["payloads.db"],
      ["payloads.db"],
    ]);
    expect(filesWith(muster.serverDir, given).filter((name) => !name.startsWith("payloads.db"))).toEqual([]);

    await muster.queues.cordonQueue({ name: "default", cordoned: false });
    await muster.untilState(jobId, JobState.FAILED);
    expect(readFileSync(muster.path("seen"), "utf8")).toBe(`${given}|${exported}||default`);
    const isStored = async () => {
      for await (const { payloadChunk } of muster.client(BackupService).readBatches({}))
        if (payloadChunk) return true;
      return false;
    };
    await eventually(async () => !(await isStored()) && filesWith(muster.serverDir, given).length === 0);
    await expect(muster.jobs.retryJobs({ selector: { jobIds: [jobId] } })).rejects.toThrow(
      /environment of job \w+ has been deleted/,
    );
  });

  test("a payload is its sender's own, is whole or absent, and is read only by the agents that run its job", async () => {
    const [ada, bo] = [await person(muster, "ada"), await person(muster, "bo")];
    const payload = newPayload(PayloadKind.DIRECTORY, randomBytes(1_300_000));
    const submit = ({ jobs }, ref = payload.ref) =>
      jobs.submitJobs({ jobs: [shellJob("true", { spec: { cluster: "far", payloads: [ref] } })] });
    const put = (data) =>
      ada.connection.client(PayloadService).putPayload(only({ id: payload.ref.id, data }));
    await expect(put(payload.bytes.subarray(1))).rejects.toThrow("is not the SHA-256");
    await expect(submit(ada)).rejects.toThrow("you have stored no such directory");

    let sendings = 0;
    for (const _ of [1, 2])
      await sendPayload(
        ada.connection,
        payload,
        (sent) => (sendings += Number(sent === payload.bytes.length)),
      );
    expect(sendings).toBe(1);
    await expect(put(Buffer.from("other"))).rejects.toThrow("is not the SHA-256");
    await expect(submit(bo)).rejects.toThrow("you have stored no such directory");
    await expect(submit(ada, { ...payload.ref, kind: PayloadKind.ENVIRONMENT })).rejects.toThrow(
      "at most 512KiB",
    );
    const { jobId } = (await submit(ada)).jobs[0];

    const agent = await person(muster, "machine", { role: Role.AGENT, cluster: "far" });
    const reading = agent.connection
      .client(PayloadService)
      .readPayload({ jobId, kind: PayloadKind.DIRECTORY });
    await expect(reading[Symbol.asyncIterator]().next()).rejects.toThrow(
      "has no run in this agent's cluster",
    );
  });

  test("equal environments have unlike ids, so that an id does not betray a weak secret", () => {
    expect(environmentPayload({ PIN: "1234" }).ref.id).not.toBe(environmentPayload({ PIN: "1234" }).ref.id);
  });
});
