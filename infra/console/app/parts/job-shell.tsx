import { useState } from "preact/hooks";
import { problemOf } from "../session.js";
import { runShell } from "../terminal/shell-session.js";
import { useScreen } from "../terminal/use-screen.js";
import { Card } from "./basics.js";

interface Props {
  readonly jobId: string;
  readonly rank: number;
  readonly title: string;
  onClose(): void;
}

export function JobShell({ jobId, rank, title, onClose }: Props) {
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
    <Card title={title} actions={close}>
      <div class="screen shell">
        <div ref={holder} />
      </div>
      {remark && <p class="remark">{remark}</p>}
    </Card>
  );
}
