type Example = string | readonly [command: string, purpose: string];

/** Text for `addHelpText("after", …)`. */
export function examples(list: readonly Example[]): string {
  const lines = list.map((example) =>
    typeof example === "string" ? `  ${example}` : `  # ${example[1]}\n  ${example[0]}`,
  );
  return `\nExamples:\n${lines.join("\n")}`;
}
