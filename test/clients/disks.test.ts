import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, rmSync } from "node:fs";
import { Kafka, logLevel } from "kafkajs";
import { expect, onTestFinished, test } from "vitest";
import { startKafkaCluster } from "../support/kafka-cluster.js";
import { eventually, freePort, Muster, startMuster } from "../support/muster.js";
import { listAllJobs } from "../support/submit-stream.js";

test("a server that starts on a full disk says so, and loses nothing", async () => {
  const muster = new Muster(await freePort());
  mkdirSync(muster.serverDir);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs", muster.serverDir]);
  onTestFinished(async () => {
    execFileSync("umount", ["--lazy", muster.serverDir]);
    await muster.close();
  });
  await muster.start();
  await muster.submit("true");
  await muster.server.stop();
  const filler = muster.path("server/filler");
  spawnSync("dd", ["if=/dev/zero", `of=${filler}`, "bs=1M", "count=17"]);
  const { code, stderr } = await muster.cli(["serve", ...muster.logArgs, "--listen", muster.address]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/cannot write to .*server.*its disk is full/)]);
  rmSync(filler);
  await muster.start();
  expect(await listAllJobs(muster)).toHaveLength(1);
});

test("a writer stops when its broker comes back from an older disk, or its topic is made again", async () => {
  const kafka = await startKafkaCluster();
  onTestFinished(kafka.close);
  const [broker] = kafka.nodes;
  const muster = await startMuster({ kafka: kafka.brokers });
  onTestFinished(() => muster.close());
  const expectToStop = async () => {
    expect(await muster.server.exited).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/muster: .*has lost data.*position \d+/),
    });
  };
  await muster.submit("true");
  broker.signal("SIGSTOP");
  cpSync(broker.disk, muster.path("older"), { recursive: true });
  broker.signal("SIGCONT");
  for (let count = 0; count < 3; count++) await eventually(() => muster.submit("true"));

  // Frozen, the writer notices nothing, and has a submit to write when it wakes.
  muster.server.signal("SIGSTOP");
  await broker.kill();
  rmSync(broker.disk, { recursive: true });
  cpSync(muster.path("older"), broker.disk, { recursive: true });
  await broker.start();
  const refused = expect(muster.submit("true")).rejects.toThrow();
  muster.server.signal("SIGCONT");
  await Promise.all([refused, expectToStop()]);

  // It has left nothing on the shortened log, so the loss can be accepted.
  expect((await muster.cli(["replay", ...muster.logArgs])).stderr).toContain("will be held");
  await muster.start();
  expect(await listAllJobs(muster)).toHaveLength(1);

  const admin = new Kafka({ brokers: [kafka.brokers], logLevel: logLevel.NOTHING }).admin();
  await admin.connect();
  onTestFinished(() => admin.disconnect());
  await admin.deleteTopics({ topics: [muster.topic] });
  await eventually(() => admin.createTopics({ topics: [{ topic: muster.topic }], waitForLeaders: false }));
  await expectToStop();
  expect(await admin.fetchTopicOffsets(muster.topic)).toMatchObject([{ high: "0" }]);
});
