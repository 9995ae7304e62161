#!/usr/bin/env bash
# package.sh BUILD_FOLDER: packs a relocatable installation, and prints the archive's path.
set -euo pipefail

build=$(readlink -f "$1")
name="residua-$("$build/bin/residua" --version | cut -d' ' -f2)-linux-$(uname -m)"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cmake --install "$build" --prefix "$stage/$name" --strip >/dev/null
# The CUDA module for every chip replaces the one for this machine's.
cmake --install "$build" --prefix "$stage/$name" --strip --component every_chip >/dev/null
"$(dirname "${BASH_SOURCE[0]}")/add-licences.sh" "$stage/$name"

tar --create --directory "$stage" --owner 0 --group 0 "$name" | xz --threads 0 >"$stage/archive"
mv "$stage/archive" "$build/$name.tar.xz"
echo "$build/$name.tar.xz"
