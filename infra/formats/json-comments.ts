/** Editors allow lines of `//` comment in JSON. No JSON string spans lines, so such a line is never data. */
export function withoutCommentLines(json: string): string {
  return json.includes("//") ? json.replace(/^[ \t]*\/\/.*/gm, "") : json;
}
