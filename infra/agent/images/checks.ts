// Parts of an engine's scripts. They keep an image from giving a job in another account what no flag can take away.
import type { Box } from "./box.js";

/** From a pod's directory. It has a file for each image that has been found to hold no device. */
const CHECKED_DIR = "../../images";

/**
 * A container cannot open a device that its image holds. But a host job of the same account can, through
 * /proc/PID/root, and the device may be the node's disk. The image's /dev is hidden under a mount.
 */
export function deviceCheck({ name, groups }: Box): string {
  if (groups.length === 0) return "";
  return `id=$(engine container inspect --format '{{.Image}}' ${name}) && mkdir -p ${CHECKED_DIR} && (
  flock 7 || exit
  [ -s "${CHECKED_DIR}/$id" ] && exit
  found=$({ { engine export ${name} </dev/null || echo failed >&4; } |
    { LC_ALL=C tar --anchored --exclude=dev -tvf - || echo failed; cat >/dev/null; }; } 4>&1 |
    grep -c -E '^[bcf]|^h.* link to dev/')
  [ "$found" = 0 ] && echo checked >&7
) 7>>"${CHECKED_DIR}/$id" || refuse no-container "it has a device file outside /dev, or its files could not be listed"`;
}

function needsGroupChecks({ runtime, groups }: Box): boolean {
  return runtime.name === "podman" && groups.length > 0;
}

function findPid({ name }: Box): string {
  return `pid=$(engine container inspect --format '{{.State.Pid}}' ${name} 2>/dev/null)`;
}

/**
 * Podman and runc look a group's number up as a name first, in the image's /etc/group, which may call root's
 * group "100". So the groups are read from the kernel before anything of the image's runs.
 */
export function groupCheck(box: Box): string {
  if (!needsGroupChecks(box)) return "";
  return `why=$(engine init ${box.name} 2>&1 </dev/null) || refuse no-container "$why"
${findPid(box)}
gids=$(sed -n 's/^Groups://p' "/proc/$pid/status") || refuse no-container "its groups are unknown"
for gid in $gids; do
  case $gid in ${box.groups.join("|")}) ;; *) refuse no-container "its /etc/group would put the job in group $gid" ;; esac
done`;
}

/** The look-up is made again for each further process, so the job must have no way to change that file. */
export function groupFileCheck(box: Box): string {
  if (!needsGroupChecks(box)) return "";
  return `${findPid(box)}
[ -d "/proc/$pid/root/" ] || refuse not-running
for path in "" etc etc/group; do
  [ -z "$(find "/proc/$pid/root/$path" -maxdepth 0 \\( -type l -o ! -uid 0 -o -perm /022 \\) 2>/dev/null)" ] || refuse open-groups
done`;
}
