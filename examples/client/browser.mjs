// Lists jobs, and keeps the list up to date. Bundle and serve it, and let its origin in:
//   npx esbuild examples/client/browser.mjs --bundle --outdir=examples/client --servedir=examples/client --serve=127.0.0.1:8000
//   muster dev --allow-origin http://127.0.0.1:8000
import { createMusterClient, JobState } from "muster/web";

const [form, list, status] = ["form", "ul", "output"].map((tag) => document.querySelector(tag));

async function draw(muster) {
  const { jobs } = await muster.jobs.listJobs({ pageSize: 20 });
  const item = (job) =>
    Object.assign(document.createElement("li"), {
      textContent: `${job.name || job.id}: ${JobState[job.state]}`,
    });
  list.replaceChildren(...jobs.map(item));
}

async function follow(muster) {
  // The first message comes at once, so nothing is missed between the first drawing and the next.
  for await (const { position } of muster.log.tail({
    fromEnd: true,
    follow: true,
    brief: true,
    fold: true,
  })) {
    await draw(muster);
    status.value = `At position ${position}`;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  form.hidden = true;
  follow(createMusterClient(Object.fromEntries(new FormData(form)))).catch((error) => {
    form.hidden = false;
    status.value = error.message;
  });
});
