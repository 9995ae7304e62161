#!/usr/bin/env bash
# package.sh BUILD_FOLDER: packs a relocatable installation, and prints the archive's path.
set -euo pipefail

build=$(readlink -f "$1")
conda_prefix=${CMAKE_PREFIX_PATH:-}
name="residua-$("$build/bin/residua" --version | cut -d' ' -f2)-linux-$(uname -m)"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The licence files of the conda or Debian package that a library came from.
licence_of() {
  local record
  if record=$(grep -ls "\"lib/$1\"" "$conda_prefix"/conda-meta/*.json); then
    record=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "${record%%$'\n'*}")
    echo "$record/info/licenses"
  elif record=$(dpkg-query --search "*/$1" 2>/dev/null); then
    echo "/usr/share/doc/${record%%:*}/copyright"
  fi
}

cmake --install "$build" --prefix "$stage/$name" --strip >/dev/null
# The CUDA module for every chip replaces the one for this machine's.
cmake --install "$build" --prefix "$stage/$name" --strip --component every_chip >/dev/null
licences="$stage/$name/share/doc/residua/licenses"
mkdir "$licences"
for library in "$stage/$name"/lib/residua/*; do
  [[ -L $library ]] && continue
  file=$(basename "$library")
  licence=$(licence_of "$file")
  if [[ -e $licence ]]; then cp -rL "$licence" "$licences/${file%%.so*}"; fi
done

tar --create --directory "$stage" --owner 0 --group 0 "$name" | xz --threads 0 >"$stage/archive"
mv "$stage/archive" "$build/$name.tar.xz"
echo "$build/$name.tar.xz"
