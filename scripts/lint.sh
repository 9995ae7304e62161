#!/usr/bin/env bash
# lint.sh [quick|tidy [together]]: with no argument, runs both.
#   quick   checks the format of all code, and lints Python, shell and JavaScript
#   tidy    runs clang-tidy on all C++; it needs ./run --with-cuda build first. With `together` it
#           takes a third of the time, and misses what scripts/tidy.py says.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
cd "$root"
mkdir -p "$deps"
conda_environment lint
tools="$deps/lint/bin"

each() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

quick() {
  each '*.c' '*.cpp' '*.h' '*.cu' '*.cuh' '*.cl' | xargs -0 "$tools/clang-format" --dry-run --Werror
  each '*.sh' run '*/run' benchmarks/gpu-check benchmarks/versus-dali benchmarks/scaling \
    benchmarks/kfac-versus-sgd | xargs -0 "$tools/shellcheck" --external-sources
  "$tools/ruff" check --quiet --no-cache
  "$tools/ruff" format --quiet --no-cache --diff
  # These two need tools of their own, which a slip above should not have to wait for.
  conda_environment oracles
  conda_environment typescript
  # The package's options are generated, so tests/python checks its types once it is installed.
  each '*.py' ':!tests' ':!src/python/residua' | xargs -0 "$deps/oracles/bin/mypy" --cache-dir /dev/null
  for scripts in live.js "scores.js cluster.js report.js"; do
    read -ra files <<<"drawing.js $scripts"
    "$deps/typescript/bin/node" "$deps/typescript/lib/node_modules/typescript/bin/tsc" \
      --allowJs --checkJs --noEmit --strict --target es2023 --typeRoots src/report/web \
      "${files[@]/#/src/report/web/}"
  done
}

tidy() {
  conda_environment oracles
  flags="--no-default-config -Wno-unknown-warning-option -Wno-error -fno-caret-diagnostics"
  # clang finds the standard library that the build used only if it is told where that compiler is.
  if [[ $(<"$deps/toolchain") == conda ]]; then
    triple="$(uname -m)-conda-linux-gnu"
    flags+=$(printf ' %q' "--gcc-toolchain=$deps/build" "--target=$triple" \
      "--sysroot=$deps/build/$triple/sysroot")
  fi
  each '*.cpp' '*.cu' | xargs -0 "$deps/oracles/bin/python" scripts/tidy.py "$tools" build "$flags" "$1"
}

[[ ${1:-} == tidy ]] || quick
[[ ${1:-} == quick ]] || tidy "${2:-apart}"
