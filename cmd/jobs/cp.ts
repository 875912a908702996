import { once } from "node:events";
import { lstatSync, mkdtempSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { type ReadEntry, Unpack } from "tar";
import { quoted } from "../../domain/refusal.js";
import { JobSession } from "../../infra/client/session.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { refuse } from "../support/options/parsers.js";
import { note } from "../support/output/print.js";
import { rankOption } from "./exec.js";

const MAX_COMPLAINT_LENGTH = 2_000;

function parseSource(text: string): { jobId: string; path: string } {
  const [, jobId, path] = /^(\w+):(.*)$/s.exec(text) ?? [];
  if (jobId) return { jobId, path: path || "." };
  return refuse("write JOB:PATH, such as 1042:results; copying into a job is not supported");
}

const isDirectory = (path: string): boolean =>
  statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

/** Unpacks the session's archive in `dir`, and gives what had to be left out. Nothing in it can write elsewhere. */
async function receive(session: JobSession, dir: string): Promise<string[]> {
  const skipped: string[] = [];
  let complaint = "";
  const leaveOut = (path: string, reason: string): void =>
    void skipped.push(`${quoted(path)} was left out: ${reason}`);
  // Unpack would make such a link relative, and so point it at another file.
  const filter = (path: string, entry: unknown): boolean => {
    const { linkpath = "" } = entry as ReadEntry;
    if (!isAbsolute(linkpath)) return true;
    leaveOut(
      path,
      `it is a link to the absolute path ${quoted(linkpath)}, which would lead out of the destination`,
    );
    return false;
  };
  const unpack = new Unpack({ cwd: dir, filter, preserveOwner: false, umask: process.umask() });
  const unpacked = new Promise<void>((done, fail) => {
    unpack.on("close", done).on("error", fail);
    unpack.on("warn", (code: string, message: string, { entry }: { entry?: { path: string } }) => {
      if (code === "TAR_BAD_ARCHIVE" || code === "TAR_ENTRY_INVALID") fail(new Error(message));
      else
        leaveOut(
          entry?.path ?? "",
          message.startsWith("linkpath escapes")
            ? "it is a link that would lead out of the destination"
            : message,
        );
    });
  });
  unpacked.catch(() => {});
  const end = await session.read(async ({ data, stderr }) => {
    const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
    if (stderr) complaint = (complaint + bytes).slice(0, MAX_COMPLAINT_LENGTH);
    else if (!unpack.write(bytes)) await Promise.race([once(unpack, "drain"), unpacked]);
  });
  if (end.exitCode !== 0)
    throw new Error(
      `nothing was copied: ${complaint.split("\n")[0]?.replace(/^tar: (\.\/)?/, "") || end.message}`,
    );
  unpack.end();
  await unpacked;
  return skipped;
}

/** As `cp -r` does, it adds to a directory that exists. */
function moveInto(source: string, target: string): void {
  if (!lstatSync(source).isDirectory() || !isDirectory(target)) renameSync(source, target);
  else for (const name of readdirSync(source)) moveInto(join(source, name), join(target, name));
}

export const command = clientCommand("cp")
  .description(
    "Copy a file or directory from a job to this machine. A relative path starts at the job's working " +
      "directory. The job may have ended, while its node keeps its output. It is for the job's owner and admins.",
  )
  .argument("<job:path>", "what to copy", parseSource)
  .argument("<destination>", "a directory to copy it into, or its new name")
  .addOption(rankOption)
  .addHelpText("after", examples(["muster cp 1042:results .", "muster cp 1042:model.pt best.pt"]))
  .action(({ jobId, path }, destination, options) =>
    withConnection(options, async (connection) => {
      const into = isDirectory(destination);
      const folder = into ? resolve(destination) : dirname(resolve(destination));
      if (!isDirectory(folder) || (!into && destination.endsWith("/")))
        throw new Error(`there is no directory ${quoted(destination.endsWith("/") ? destination : folder)}`);
      const session = await JobSession.open(connection, {
        jobId,
        rank: options.rank,
        target: { kind: { case: "path", value: path } },
      });
      // Nothing gets its name until all has arrived.
      let staging: string | undefined;
      try {
        staging = mkdtempSync(join(folder, ".muster-cp-"));
        const skipped = await Promise.race([receive(session, staging), untilSignal()]);
        if (typeof skipped === "string") throw new Error("nothing was copied: it was interrupted");
        // The node does not choose what is written here.
        const name = basename(path);
        const [top, ...more] = readdirSync(staging);
        const isContents = name === "." || name === ".." || name === "";
        if (more.length > 0) throw new Error(`${quoted(path)} is not one file or directory`);
        if (top !== undefined)
          moveInto(join(staging, top), into ? join(folder, isContents ? "" : name) : resolve(destination));
        for (const line of skipped) note(`muster: ${line}`);
        if (skipped.length > 0) process.exitCode = 1;
      } finally {
        if (staging) rmSync(staging, { recursive: true, force: true });
        await session.close();
      }
    }),
  );
