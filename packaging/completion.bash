# shellcheck shell=bash
# Completes trainyard's commands, options and settings from its own help, and otherwise file names.

_trainyard() {
  local program=$1 word=$2 command=() help choices=
  ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
  [[ ${command[*]} == queue ]] && ((COMP_CWORD > 2)) && command+=("${COMP_WORDS[2]}")
  help=$("$program" "${command[@]}" --help 2>/dev/null)

  if [[ $3 == --* && $help =~ $'\n  '"$3"[^$'\n']*\{([^}]*)\} ]]; then
    choices=${BASH_REMATCH[1]//,/ }
  elif [[ $word == -* ]]; then
    choices=$(grep -oP '^  (-\w, ?)?\K--[\w-]+' <<<"$help")
  elif [[ $help == *Subcommands:* ]]; then
    choices=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
  elif [[ $help == *SETTINGS* && $3 != = && $3 != "${command[-1]}" && -z $(compgen -f -- "$word") ]]; then
    choices=$("$program" settings | sed -n 's/^\([a-z][a-z_.]*\).*/\1=/p')
    compopt -o nospace 2>/dev/null
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _trainyard trainyard
