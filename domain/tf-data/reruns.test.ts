import { describe, expect, test } from "vitest";
import { TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import { releaseClient } from "./iterations.js";
import { Service } from "./testing/service.js";

const TRAIN = { name: "train", sharding: TfDataSharding.DYNAMIC };

describe.each(["distribute", "from_dataset_id", "the legacy protocol"])("a job's name, with %s", (style) => {
  function setUp() {
    const service = new Service();
    service.legacy = style === "the legacy protocol";
    /** Gives a function that opens the trainer's next epoch. */
    const trainer = () => {
      const datasetId = service.register([3], style === "from_dataset_id" ? { datasetId: "mine" } : {});
      let epoch = 0;
      return () => {
        epoch++;
        return service.join(
          service.job({ ...TRAIN, datasetId, nameIndex: BigInt(service.legacy ? epoch : 0) }),
          epoch,
        );
      };
    };
    const read = (client) =>
      service.splits(client, { count: 9, sentThrough: 0 }).filter((it) => it !== undefined);
    return { service, trainer, read };
  }

  test.each(["ended", "was killed"])("gives fresh epochs once the earlier run %s", (how) => {
    const { service, trainer, read } = setUp();
    for (const _run of [1, 2, 3]) {
      const nextEpoch = trainer();
      for (const epoch of [1, 2]) {
        const client = nextEpoch();
        expect(read(client)).toEqual([0n, 1n, 2n]);
        if (how === "was killed" && epoch === 2) service.dead.add(client);
        else service.do(releaseClient, client);
      }
    }
  });

  test("is shared with a trainer that comes late, also across the gap between epochs", () => {
    const { service, trainer, read } = setUp();
    const [early, late] = [trainer(), trainer()];
    const first = early();
    expect(service.split(first)).toBe(0n);
    const second = late();
    expect(read(second)).toEqual([1n, 2n]);
    for (const client of [first, second]) service.do(releaseClient, client);
    const third = early();
    expect(read(third)).toEqual([0n, 1n, 2n]);
    service.do(releaseClient, third);
    expect(read(late())).toEqual([]);
  });
});

test("another dataset is refused while trainers read the name, and takes it over once they have gone", () => {
  const service = new Service();
  const client = service.join(service.job(TRAIN, [3]));
  service.split(client);
  expect(() => service.job(TRAIN, [5])).toThrow('trainers are reading "train" from a dataset with other');
  service.dead.add(client);
  const next = service.join(service.job(TRAIN, [5]));
  expect(service.splits(next, { count: 5, sentThrough: 0 }).at(-1)).toBe(4n);
});

test("a dataset's id passes to an edited pipeline once its trainers have gone", () => {
  const service = new Service();
  const graphOf = (count) => {
    service.register([count], { datasetId: "mine" });
    return service.pool.datasets.get("mine").graphHash;
  };
  expect([graphOf(3), graphOf(4)]).toEqual(["graph of 3", "graph of 3"]);
  const client = service.join(service.job({ ...TRAIN, datasetId: "mine" }));
  service.split(client);
  expect(graphOf(4)).toBe("graph of 3");
  service.dead.add(client);
  expect(graphOf(4)).toBe("graph of 4");
  expect([service.pool.clients.size, service.pool.iterations.size, service.pool.jobs.size]).toEqual([
    0, 0, 0,
  ]);
});
