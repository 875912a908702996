/** Each asks `muster completion --words` what may come next, and falls back on file names. */
export const SCRIPTS = {
  bash: `_muster() {
  local IFS=$'\\n' word
  COMPREPLY=()
  while read -r word; do COMPREPLY+=("$word"); done < <(
    muster completion --words -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null
  )
}
complete -o default -F _muster muster`,

  zsh: `#compdef muster
_muster() {
  local -a found
  found=(\${(f)"$(muster completion --words -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _muster ]]; then _muster; else compdef _muster muster; fi`,

  fish: `function __muster_words
  set -l current (commandline -ct)
  set -l found (muster completion --words -- (commandline -opc)[2..] "$current" 2>/dev/null)
  if set -q found[1]
    printf '%s\\n' $found
  else
    __fish_complete_path "$current"
  end
end
complete -c muster -f -a '(__muster_words)'`,
} as const;
