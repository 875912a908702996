import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { freePorts } from "../../test/support/free-ports.js";
import type { Bench } from "../harness/bench.js";
import { verify } from "../harness/figures.js";
import { h2load, type Load } from "../harness/load.js";
import { condaProgram } from "../harness/programs.js";

const VALUE_BYTES = 300;

export interface Etcd {
  /** Puts a second. */
  put(load: Load): Promise<number>;
}

/** One member with a data directory, which syncs before it answers. */
export async function startEtcd(bench: Bench): Promise<Etcd> {
  const sandbox = bench.sandbox();
  const [url, peer] = (await freePorts(2)).map((port) => `http://127.0.0.1:${port}`);
  const etcd = sandbox.spawnProgram(await condaProgram("etcd"), [
    ...["--data-dir", sandbox.path("data"), "--logger=zap", "--log-level=error"],
    ...[`--listen-client-urls=${url}`, `--advertise-client-urls=${url}`, `--listen-peer-urls=${peer}`],
    ...[`--initial-advertise-peer-urls=${peer}`, `--initial-cluster=default=${peer}`],
  ]);
  /** Each Put raises it by one. */
  async function revision(): Promise<number> {
    const response = await fetch(`${url}/v3/kv/range`, { method: "POST", body: `{"key":"${btoa("none")}"}` });
    return Number((await response.json()).header.revision);
  }
  await etcd.until(revision);
  const message = new BinaryWriter()
    .tag(1, WireType.LengthDelimited)
    .string("key")
    .tag(2, WireType.LengthDelimited)
    .bytes(Buffer.alloc(VALUE_BYTES, "v"))
    .finish();
  return {
    async put(load) {
      const before = await revision();
      const rate = await h2load(sandbox, { ...load, url: `${url}/etcdserverpb.KV/Put`, message });
      verify("revisions", (await revision()) - before, load.calls);
      return rate;
    },
  };
}
