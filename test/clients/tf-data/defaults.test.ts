// With default settings, real TensorFlow gets its own user's elements, and all of them or an error.
import { chmodSync, chownSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Sandbox } from "../../support/muster.js";
import { person } from "../../support/people.js";
import { sorted, TensorFlow, tensorflowPython, upTo } from "../../support/tensorflow.js";
import { startDispatcher } from "../../support/tf-data.js";
import { canMakeUsers, relayAs, useUnixUser } from "../../support/unix-users.js";

const sandbox = new Sandbox();
let trainers: TensorFlow;
let workers: TensorFlow;
let doomed: TensorFlow;

beforeAll(async () => {
  await tensorflowPython();
  [trainers, workers, doomed] = await Promise.all(upTo(3).map(() => TensorFlow.start(sandbox)));
});
afterAll(() => sandbox.close());

test("a script that is run again gets fresh epochs, and a killed worker is an error", async () => {
  const { muster, address, latest } = await startDispatcher({ args: ["--tf-data-worker-timeout", "8s"] });
  await workers.startWorker(address);
  const named = { job_name: "train" };
  for (const count of [300, 300, 200]) {
    const script = await trainers.trainer(address, `Dataset.range(${count})`, named);
    for (const _epoch of upTo(2)) expect(sorted(await script.take())).toEqual(upTo(count));
  }

  const victim = await doomed.startWorker(address);
  const files = "Dataset.range(40).flat_map(lambda i: Dataset.range(i * 100, i * 100 + 100))";
  const killed = await doomed.trainer(address, files, { job_name: "killed" });
  await killed.take(150);
  const trainer = await trainers.trainer(address, files);
  do await trainer.take(1);
  while ((await latest()).progress[0].issued < 2n);
  const { iterationId } = await latest();
  await doomed.process.kill();
  await expect(trainer.take()).rejects.toThrow(
    new RegExp(`DataLossError.*worker ${victim} fell silent .* splits were lost.*--tf-data-allow-loss`, "s"),
  );
  expect(await muster.ok(["tf-data", "show", String(iterationId)])).toMatch(/State: +failed: worker/);
  // Its earlier trainer was killed in the middle of an epoch, and has not been released.
  expect(await trainers.read(address, "Dataset.range(50)", { job_name: "killed" })).toEqual(upTo(50));
  await workers.call("stop_servers");
});

describe.skipIf(!canMakeUsers)("two users", () => {
  const [ada, eve] = [useUnixUser("ada"), useUnixUser("eve")];

  test("share no job name, worker or file", async () => {
    const { muster, address } = await startDispatcher();
    // Python imports what it needs while it may still read everything.
    await workers.startWorker(address);
    for (const tensorflow of [trainers, workers])
      await tensorflow.read(
        address,
        "Dataset.range(1).concatenate(Dataset.from_tensors(0).map(lambda x: tf.cast(x, 'int64')))",
      );
    await workers.call("stop_servers");
    chmodSync(muster.dir, 0o755);
    const secret = muster.write("secret", "7", 0o600);
    chownSync(secret, ada.uid, 0);

    const [hers, theirs] = await Promise.all(
      [
        { ...ada, tensorflow: trainers },
        { ...eve, tensorflow: workers },
      ].map(async (user) => {
        const { env } = await person(muster, user.name, { groups: ["tf-data"] });
        const relay = await relayAs(muster, user, env, "--tf-data");
        await user.tensorflow.call("execute", { code: `import os; os.setuid(${user.uid})` });
        await user.tensorflow.startWorker(relay);
        return { ...user, env, relay };
      }),
    );
    const first = await hers.tensorflow.trainer(hers.relay, "Dataset.range(100)", { job_name: "train" });
    const second = await theirs.tensorflow.trainer(
      theirs.relay,
      "Dataset.range(100).map(lambda x: x + 500)",
      { job_name: "train" },
    );
    const begun = [await first.take(5), await second.take(5)];
    expect([...begun[0], ...(await first.take())]).toEqual(upTo(100));
    expect([...begun[1], ...(await second.take())]).toEqual(upTo(100).map((each) => each + 500));

    const file = `Dataset.from_tensors("${secret}").map(tf.io.read_file).map(tf.strings.to_number)`;
    expect(await hers.tensorflow.read(hers.relay, file)).toEqual([7]);
    await expect(theirs.tensorflow.read(theirs.relay, file)).rejects.toThrow("Permission denied");
    for (const port of [hers.relay, address])
      await expect(theirs.tensorflow.read(port, file)).rejects.toThrow(
        "admits only its own user's processes",
      );
    const listed = await muster.ok(["tf-data"], { env: theirs.env });
    expect([listed.includes(eve.name), listed.includes(ada.name)]).toEqual([true, false]);
    await Promise.all([trainers.process.kill(), workers.process.kill()]);
  });
});
