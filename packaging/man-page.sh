#!/usr/bin/env bash
# man-page.sh PROGRAM FILE: writes the compressed man page from the program's own help, so that the two never differ.
set -euo pipefail
trainyard=$1
export QT_LOGGING_RULES='*=false'

help_of() {
  printf '.nf\n'
  "$trainyard" "$@" --help | sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e 's/^/\\\&/' -e 's|Usage: /.*/|Usage: |'
  printf '.fi\n'
}

commands_of() { "$trainyard" "$@" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p'; }

describe_commands() {
  local command
  for command in $(commands_of "$@"); do
    printf '.SS trainyard %s\n' "${*:+$* }$command"
    help_of "$@" "$command"
    describe_commands "$@" "$command"
  done
}

{
  cat <<END
.TH TRAINYARD 1 "" "$("$trainyard" --version)"
.SH NAME
trainyard \\- fine-tune language, speech and image models
.SH DESCRIPTION
$(help_of)
.PP
.B trainyard-gui
is the graphical interface, and
.B trainyard-engine
is one rank of a run, for launchers such as torchrun and srun.
.SH COMMANDS
$(describe_commands)
.SH EXIT STATUS
0 when done, or stopped on request; 1 when a run or a check has failed; 2 for bad input, when nothing was started.
.SH SEE ALSO
The manual is in share/doc/trainyard, and the recipes are in share/trainyard/configs, under the installation's prefix.
END
} | gzip -9n >"$2"
