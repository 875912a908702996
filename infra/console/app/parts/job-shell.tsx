import { useState } from "preact/hooks";
import { useRoute } from "../route.js";
import { problemOf } from "../session.js";
import { runShell } from "../terminal/shell-session.js";
import { useScreen } from "../terminal/use-screen.js";
import { Card } from "./basics.js";

export interface ShellTarget {
  readonly jobId: string;
  readonly rank: number;
  readonly isGang: boolean;
}

export function JobShell({ jobId, rank, isGang, onClose }: ShellTarget & { onClose(): void }) {
  const { at } = useRoute();
  const [remark, setRemark] = useState("");
  const { holder } = useScreen((screen, signal) =>
    runShell(screen, { jobId, rank }, signal, setRemark).then(
      ({ exitCode, message }) => setRemark(message || `The shell has ended, with exit code ${exitCode}.`),
      (error) => setRemark(problemOf(error)),
    ),
  );
  const close = (
    <button type="button" onClick={onClose}>
      Close the shell
    </button>
  );
  return (
    <Card title={isGang ? `Shell on rank ${rank}` : "Shell"} actions={close}>
      <div class="screen shell">
        <div ref={holder} />
      </div>
      {at && <p class="remark">The shell stays in the present.</p>}
      {remark && <p class="remark">{remark}</p>}
    </Card>
  );
}
