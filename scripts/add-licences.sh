#!/usr/bin/env bash
# add-licences.sh PREFIX: gives an installation the licences of the libraries that it bundles.
set -euo pipefail

conda_prefix=${CMAKE_PREFIX_PATH:-}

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

licences="$1/share/doc/residua/licenses"
mkdir "$licences"
for library in "$1"/lib/residua/*; do
  [[ -L $library ]] && continue
  file=$(basename "$library")
  licence=$(licence_of "$file")
  if [[ -e $licence ]]; then cp -rL "$licence" "$licences/${file%%.so*}"; fi
done
