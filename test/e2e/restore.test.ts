import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { CellService } from "../../gen/muster/v1/cell_pb.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { freshTopic, kafkaAvailable, kafkaBrokers } from "../support/kafka.js";
import { freePort, Muster, useMuster } from "../support/muster.js";

const muster = useMuster();

async function unstarted(options = {}): Promise<Muster> {
  const other = new Muster(await freePort(), options);
  onTestFinished(() => other.close());
  return other;
}

test("a restored cell starts nothing and takes no old token until an admin lets it go on", async () => {
  const tokens = muster.client(TokenService);
  const [ada, eve] = [await tokens.createToken({ user: "ada" }), await tokens.createToken({ user: "eve" })];
  const [cancelled, wanted] = [
    await muster.submit(`touch ${muster.path("ran")}`),
    await muster.submit("true"),
  ];
  const restored = await unstarted();
  await muster.ok(["backup", restored.serverDir]);
  await restored.start();
  // The hold is in the log, and outlasts a restart.
  await restored.restart("SIGKILL");
  await restored.startAgent();

  const listAs = ({ secret }) => restored.connectAs(secret).client(JobService).listJobs({});
  await expect(listAs(eve)).rejects.toThrow(/restored from a backup.*muster cell resume/);
  const { explanation } = await restored.jobs.explainJob({ jobId: wanted });
  expect(explanation.summary).toContain("restored from a backup");
  const review = await restored.cli(["cell", "resume"]);
  expect(review.code).toBe(1);
  for (const id of [cancelled, wanted, eve.token.id]) expect(review.stdout).toContain(id);
  expect(await restored.jobs.getJob({ jobId: wanted })).toMatchObject({ state: JobState.QUEUED, runs: [] });

  await restored.jobs.cancelJobs({ selector: { jobIds: [cancelled] } });
  await restored.client(TokenService).revokeTokens({ which: { case: "user", value: "eve" } });
  await restored.ok(["cell", "resume", "--yes"]);
  await restored.untilState(wanted, JobState.SUCCEEDED);
  await listAs(ada);
  await expect(listAs(eve)).rejects.toMatchObject({ code: Code.Unauthenticated });
  expect(existsSync(muster.path("ran"))).toBe(false);
  await restored.restart();
  expect((await restored.client(CellService).getCell({})).restoredTo).toBeUndefined();
});

test("a backup that is a bare log, as 0.1.0 made them, is held too", async () => {
  const restored = await unstarted();
  await muster.ok(["backup", muster.path("bare")]);
  cpSync(muster.path("bare/log.db"), join(restored.serverDir, "log.db"));
  await restored.start();
  expect((await restored.client(CellService).getCell({})).restoredTo).toBeDefined();
});

test.skipIf(!kafkaAvailable)(
  "a backup that is moved to Kafka holds whichever server starts first",
  async () => {
    const [kafka, topic] = [await kafkaBrokers(), freshTopic()];
    await muster.ok(["backup", muster.path("moved")]);
    await muster.ok(["move-log", "--dir", muster.path("moved"), "--kafka", kafka, "--topic", topic]);
    const first = await unstarted({ kafka, topic });
    await first.start();
    expect((await first.client(CellService).getCell({})).restoredTo).toBeDefined();
  },
);
