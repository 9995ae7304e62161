#!/usr/bin/env bash
# Checks the format of all C++ and lints all C++, Python, shell and JavaScript. It needs a build with
# the CUDA module: ./run --with-cuda build.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
cd "$root"
conda_environment lint
conda_environment oracles
conda_environment typescript
tools="$deps/lint/bin"

each() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

each '*.c' '*.cpp' '*.h' '*.cu' '*.cuh' '*.cl' | xargs -0 "$tools/clang-format" --dry-run --Werror
each '*.sh' run '*/run' benchmarks/gpu-check benchmarks/versus-dali benchmarks/scaling \
  benchmarks/kfac-versus-sgd | xargs -0 "$tools/shellcheck" --external-sources
"$tools/ruff" check --quiet --no-cache
"$tools/ruff" format --quiet --no-cache --diff
each '*.py' ':!tests' | xargs -0 "$deps/oracles/bin/mypy" --cache-dir /dev/null
for page in live report; do
  "$deps/typescript/bin/node" "$deps/typescript/lib/node_modules/typescript/bin/tsc" \
    --allowJs --checkJs --noEmit --strict --target es2023 --typeRoots src/report/web \
    src/report/web/{drawing,"$page"}.js
done

flags="--no-default-config -Wno-unknown-warning-option -Wno-error -fno-caret-diagnostics"
# clang finds the standard library that the build used only if it is told where that compiler is.
if [[ $(<"$deps/toolchain") == conda ]]; then
  triple="$(uname -m)-conda-linux-gnu"
  flags+=$(printf ' %q' "--gcc-toolchain=$deps/build" "--target=$triple" \
    "--sysroot=$deps/build/$triple/sysroot")
fi
each '*.cpp' '*.cu' | xargs -0 "$deps/oracles/bin/python" scripts/tidy.py "$tools" build "$flags"
