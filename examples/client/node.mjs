// Submits a job, prints its output, and says how it ended. With "muster dev" running:
//   node examples/client/node.mjs
import { createMusterClient, JobState } from "muster";

const muster = createMusterClient();
try {
  const pod = {
    containers: [{ name: "main", command: ["echo", "Hello from Node"] }],
    requests: { cpu: "100m" },
  };
  const { jobs } = await muster.submit({
    jobs: [{ jobSet: "example", spec: { name: "hello", pods: [pod] } }],
  });
  const [{ jobId }] = jobs;

  for await (const { data } of muster.output({ jobId, follow: true })) process.stdout.write(data);
  for await (const job of muster.watch({ selector: { jobIds: [jobId] }, untilEnded: true })) {
    console.log(`${job.id} is ${JobState[job.state]}`);
  }
} finally {
  muster.close();
}
