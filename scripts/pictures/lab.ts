// A real cell with a small lab's work. Its GPUs are the tests' stand-ins for nvidia-smi, and its people are made up.

import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { CoordinationService } from "../../gen/coordination/tensorflow_pb.js";
import { Role } from "../../gen/muster/v1/access_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import { graph, range } from "../../infra/formats/tf-graph/testing/graphs.js";
import { standInNvidia } from "../../test/support/gpus.js";
import { freePort, type Muster, startMuster } from "../../test/support/muster.js";
import { person } from "../../test/support/people.js";
import { dispatcherAt, startIteration } from "../../test/support/tf-data.js";
import { PROGRAMS } from "./programs.js";

const GPU_NODES = ["gpu-01", "gpu-02", "gpu-03", "gpu-04"];
const PROBE_MS = 2_000;
const RANKS = 16;
const QUEUES = [
  "language --max-time 2d --grant group:everyone=submit,watch,reserve",
  "vision --idle-gpu-time 1h --grant group:everyone=submit,watch",
  "robotics --priority-factor 2 --limit nvidia.com/gpu=8 --grant group:everyone=submit,watch",
];
const on = (node: string): string => `--selector kubernetes.io/hostname=${node}`;

/** Who runs what, in order. */
const WORK = [
  ["dana", `-q robotics -n notebook --gpus 1 -t 8h ${on("gpu-03")} -- jupyter-lab`],
  [
    "ben",
    `-q language -n finetune-7b --gpus 2 --cpu 1 --memory 1Gi -t 6h ${on("gpu-03")} -- finetune --lr 2e-5`,
  ],
  [
    "eli",
    `-q language -s corpus -n tokenize --array 1-3 --cpu 24 --memory 64Gi ${on("prep-01")} -- tokenize`,
  ],
  [
    "ada",
    "-q language -n pretrain-13b --jax --gang 2 --gpus 8 --cpu 48 --memory 384Gi -t 1d -- train 13b.yaml",
  ],
  [
    "chen",
    `-q vision -n vit-l16 --gpus 4 --cpu 32 --memory 128Gi -t 12h ${on("gpu-03")} -- train vit-l16.yaml`,
  ],
  [
    "chen",
    "-q vision -s lr-sweep -n resnet50 --array 1-240%4 --gpus 1 --cpu 4 --memory 32Gi -t 30m -- trial",
  ],
  ["dana", "-q robotics -n grasp-policy --gpus 2 --cpu 16 --memory 64Gi -t 4h -- train grasp.yaml"],
  ["ben", "-q language -n reward-model --gpus 8 --cpu 48 --memory 256Gi -t 8h -- train reward.yaml"],
] as const;

export class Lab {
  viewerToken = "";
  readonly #tokens = new Map<string, string>();
  #probes: NodeJS.Timeout | undefined;

  private constructor(
    readonly muster: Muster,
    private readonly dispatcher: string,
  ) {}

  static async open(): Promise<Lab> {
    const dispatcher = `127.0.0.1:${await freePort()}`;
    return new Lab(await startMuster({ args: ["--tf-data", dispatcher] }), dispatcher);
  }

  /** Gives the console's pages by name, once the work has been spread over that long. */
  async work(seconds: number) {
    const { muster } = this;
    await this.#build();
    const ids: string[] = [];
    for (const [user, flags] of WORK) {
      ids.push(await this.#as(user, `run --detach ${flags}`));
      await sleep((1000 * seconds) / (WORK.length + 2));
    }
    const script = muster.write("setup.sh", "set -e\ntest -d /datasets/eval\necho ready\n");
    await this.#as(
      "ada",
      `reservation create eval-tpus -q language --accelerator v5litepod-4 --startup-script ${script}`,
    );
    await this.#as("ben", "reservation create ablations -q language --accelerator v5litepod-4");
    const coordinator = await this.#stuckBarrier();
    await startIteration(dispatcherAt(this.dispatcher), graph(range("out", 0, 1_024)), "imagenet");
    await sleep((2000 * seconds) / (WORK.length + 2));
    const { iterations } = await muster.client(TfDataService).listTfDataIterations({});
    return {
      queues: "queues",
      owners: "queues?by=owner",
      jobs: "jobs?state=active&queue=language",
      "all-jobs": "jobs",
      "job-running": `jobs/${ids[1]}`,
      "job-waiting": `jobs/${ids.at(-1)}`,
      "job-failed": `jobs/${ids[5]?.split("\n")[2]}`,
      "job-set": "jobs/set?queue=vision&set=lr-sweep",
      nodes: "nodes",
      "node-list": "nodes?view=list",
      node: "nodes/local/gpu-04",
      clusters: "clusters",
      reservations: "reservations",
      reservation: "reservations/eval-tpus",
      coordinators: "coordinators",
      coordinator: `coordinators/${coordinator}`,
      "tf-data": "tf-data",
      iteration: `tf-data/${iterations[0]?.iterationId}`,
      audit: "audit",
    };
  }

  close(): Promise<void> {
    clearInterval(this.#probes);
    return this.muster.close();
  }

  async #as(user: string, command: string): Promise<string> {
    return this.muster.ok(command.split(" "), { env: await this.loginOf(user) });
  }

  async loginOf(user: string) {
    const token = this.#tokens.get(user) ?? (await person(this.muster, user)).secret;
    this.#tokens.set(user, token);
    return { MUSTER_TOKEN: token };
  }

  /** The notebook's GPU is idle, and one of the last node's is faulty. */
  #readGpus(): void {
    for (const [place, node] of GPU_NODES.entries()) {
      const cards = Array.from({ length: 8 }, (_, index) => {
        const wave = Math.sin(Date.now() / 7_000 + place) + Math.sin(Date.now() / 2_300 + index);
        const load =
          node === "gpu-03" && index === 0
            ? 0
            : Math.round(95 - 3 * place - index * (place - 1) * 1.5 + 2 * wave);
        const ecc = node === "gpu-04" && index === 5 ? 2 : 0;
        return {
          name: "NVIDIA H100 80GB HBM3",
          load: Math.min(load, 100),
          usedMib: load ? 61_000 : 900,
          ecc,
        };
      });
      standInNvidia(this.muster.path("smi", node), cards);
    }
  }

  async #build(): Promise<void> {
    const { muster } = this;
    for (const [name, text] of Object.entries(PROGRAMS)) muster.write(`bin/${name}`, text, 0o755);
    this.viewerToken = (await person(muster, "ops", { role: Role.ADMIN })).secret;
    for (const queue of QUEUES) await muster.ok(`queue create ${queue}`.split(" "));
    this.#readGpus();
    this.#probes = setInterval(() => this.#readGpus(), PROBE_MS);
    const machines = {
      ...Object.fromEntries(GPU_NODES.map((node) => [node, "--cpu 64 --memory 512Gi"])),
      "prep-01": "--cpu 96 --memory 384Gi",
      "prep-02": "--cpu 96 --memory 384Gi",
      "tpu-01": "--cpu 112 --memory 192Gi --resource google.com/tpu=4 --accelerator v5litepod-4 --slice a",
    };
    for (const [node, flags] of Object.entries(machines)) {
      const args = `${flags} --advertise 127.0.0.1 --no-isolation --probe-interval ${PROBE_MS / 1000}s`.split(
        " ",
      );
      await muster.startAgent({
        node,
        args,
        env: { PATH: `${muster.path("smi", node)}:${muster.env.PATH}` },
      });
    }
    await muster.ok(["node", "drain", "prep-02", "--reason", "kernel update"]);
  }

  /** A coordinator whose ranks wait at a barrier for two of them. */
  async #stuckBarrier(): Promise<string> {
    const { id, address } = await this.muster.client(CoordinatorService).createCoordinator({
      config: { coordinatedJobList: [{ name: "worker", numTasks: RANKS }], heartbeatTimeoutInMs: 3_600_000n },
    });
    const service = createClient(CoordinationService, createGrpcTransport({ baseUrl: `http://${address}` }));
    const tasks = Array.from({ length: RANKS }, (_, taskId) => ({ jobName: "worker", taskId }));
    await Promise.all(tasks.map((sourceTask) => service.registerTask({ sourceTask, incarnation: 1n })));
    for (const sourceTask of tasks.filter(({ taskId }) => taskId !== 6 && taskId !== 11))
      service
        .barrier({ barrierId: "checkpoint", sourceTask, barrierTimeoutInMs: 3_600_000n })
        .catch(() => {});
    return id;
  }
}
