// A PID namespace stands in for a machine, so that a shutdown can signal every process. It needs root.
import { NodeState } from "../../gen/muster/v1/node_service_pb.js";
import { MUSTER, type Muster } from "./muster.js";

/** For process 1, as systemd does after its units: sends SIGTERM to all that is left, and waits for it to go. */
export const END_EVERY_PROCESS = `kill -STOP -1; kill -TERM -1; kill -CONT -1
while grep -qsv ') Z ' $(ls -d /proc/[0-9]*/stat | grep -v '^/proc/1/'); do sleep 0.2; done </dev/null`;

const INIT = `"$@" & agent=$!
read -r _
kill $agent; wait $agent
${END_EVERY_PROCESS}`;

/** Starts a machine with an agent, and waits until its node is ready. The same node boots it again. */
export async function bootMachine(muster: Muster, node: string, ...flags: string[]) {
  const agent = [process.execPath, MUSTER, "agent", "--dir", muster.agentDir(node), "--node", node, ...flags];
  const namespace = ["--pid", "--kill-child", "--mount-proc"];
  const init = muster.spawnProgram("unshare", [...namespace, "bash", "-c", INIT, "init", ...agent], {
    keepInput: true,
    env: { MUSTER_TOKEN: muster.token },
  });
  await init.until(async () => {
    const { nodes } = await muster.nodes.listNodes({});
    return nodes.some(({ spec, state }) => spec?.name === node && state === NodeState.READY);
  });
  return {
    shutDown() {
      init.child.stdin?.end();
      return init.exited;
    },
    cutPower: () => init.kill(),
  };
}
