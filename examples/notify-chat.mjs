// Posts each notice to a chat's incoming webhook, as Slack and Mattermost take it:
// WEBHOOK_URL=https://… muster serve --notify-command "node /etc/muster/notify-chat.mjs"
import { json } from "node:stream/consumers";

const { recipient, summary, lastLines } = await json(process.stdin);
// A job's name and output must not mention a whole channel, or leave their block of code.
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("`", "'").replaceAll("@", "@\u200b");
const output = lastLines ? `\n\`\`\`\n${plain(lastLines.slice(-2000))}\n\`\`\`` : "";

const response = await fetch(process.env.WEBHOOK_URL, {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ text: `${plain(`${recipient}: ${summary}`)}${output}` }),
});
// Any other exit code than 0 has the server try again.
if (!response.ok) throw new Error(`the webhook answered ${response.status}`);
