import { execFileSync } from "node:child_process";
import { networkInterfaces } from "node:os";

const nft = (script: string): unknown => execFileSync("nft", ["--file", "-"], { input: script });

/** Brings up the loopback of a new network namespace, and refuses any other. */
export function openNetwork(): void {
  if (Object.keys(networkInterfaces()).length > 0) throw new Error("run this under `unshare --net`");
  execFileSync("ip", ["link", "set", "lo", "up"]);
}

/**
 * Loses the packets that match any rule, until the returned function is called. They are dropped as they arrive:
 * a sender would be told of a drop on their way out.
 */
export function cut(...rules: string[]): () => void {
  nft(`table inet faults {
    chain leaving { type filter hook output priority 0; ${rules.map((rule) => `${rule} meta mark set 1;`).join(" ")} }
    chain arriving { type filter hook input priority 0; meta mark 1 drop; }
  }`);
  return () => void nft("delete table inet faults");
}
