#!/usr/bin/env bash
# packages.sh BUILD FOLDER: makes the .deb and the tarball.
set -euo pipefail

umask 022
cpack --config "$1/CPackConfig.cmake" -B "$2"
rm -r "$2/_CPack_Packages"
"$(dirname "$0")/tarball.sh" "$1" "$2"
