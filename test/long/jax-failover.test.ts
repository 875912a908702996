import { expect, onTestFinished, test } from "vitest";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { jaxPython, startTraining, untilWaiting } from "../support/jax.js";
import { kafkaBrokers } from "../support/kafka.js";
import { startReplicas } from "../support/replicas.js";

test("a gang that waits in a barrier outlives the loss of the writer", async () => {
  const python = await jaxPython();
  const replicas = await startReplicas({ kafka: await kafkaBrokers() });
  onTestFinished(() => replicas.close());
  const writer = await replicas.writer();
  const [follower] = await replicas.followers();
  await follower.startAgent({ args: ["--address", writer.address] });
  const { jobId, release } = await startTraining(follower, python, "failover");
  await untilWaiting(follower.client(CoordinatorService), jobId, "checkpoint", 2);

  await writer.server.kill();
  release();

  expect((await follower.untilState(jobId, JobState.SUCCEEDED)).runs).toHaveLength(1);
  expect(await follower.ok(["explain", jobId])).toMatch(/Run 1, coordinator \w+: finished/);
});
