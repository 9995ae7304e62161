#!/usr/bin/env bash
# stage-for-wheel.sh PREFIX: builds Residua as ./run does, installs it there for src/python to pack,
# and prints the compiler's path. RESIDUA_EXTRA_MODULES may list, with colons between, modules to
# add or to put in the place of the build's.
set -euo pipefail

# pip's folder of build tools is not meant for conda, which may run on another Python.
unset PYTHONPATH
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

[[ $(uname) == Linux ]] || die "Residua runs only on Linux, and this is $(uname)."
build release all
use_toolchain
rm -rf "$1"
quietly cmake --install "$root/build" --prefix "$1"
IFS=: read -ra modules <<<"${RESIDUA_EXTRA_MODULES:-}"
((${#modules[@]} == 0)) || cp "${modules[@]}" "$1/lib/residua"
"$root/scripts/add-licences.sh" "$1"
"$1/bin/residua" generate python >"$1/_options.py"
type -P "${CXX:-g++}"
