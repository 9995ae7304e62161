#!/usr/bin/env bash
# check.sh BUILD_FOLDER install|package|fetch: uses Residua as an outside user or project would.
set -euo pipefail

build=$(readlink -f "$1")
source_folder=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# trains_on_its_own PREFIX: the program there trains, and loads nothing from the checkout.
trains_on_its_own() {
  local libraries
  libraries=$(env -i /usr/bin/ldd "$1/bin/residua")
  if grep -F -e "$source_folder" -e "$build" -e 'not found' <<<"$libraries"; then
    echo "the installed program depends on the libraries above" >&2
    exit 1
  fi
  if grep -l -F "$source_folder/.deps" "$1/bin/residua" "$1"/lib/libresidua*.so.0; then
    echo "the files above still name the checkout" >&2
    exit 1
  fi
  env -i "$1/bin/residua" train --steps 2 --batch-size 8 --out run
  [[ -s run/model.safetensors ]]
}

# exports_only_the_public_names PREFIX: each symbol of libresidua is a name from its headers.
exports_only_the_public_names() {
  local name
  nm --dynamic --defined-only --demangle --format=just-symbols "$1/lib/libresidua.so.0" >symbols
  grep -qF 'residua::conv(' symbols
  # shellcheck disable=SC2013 # Each part of a name is a word to look for.
  for name in $(sed -E 's/[[(].*//; s/^typeinfo (name )?for //; s/[=~]//; s/::/ /g' symbols); do
    grep -rqw -- "$name" "$1/include/residua" || { echo "libresidua exports $name" >&2 && exit 1; }
  done
}

# example_works CMAKE_OPTION...
example_works() {
  cp -r "$source_folder/examples/custom_network" example
  cmake -S example -B example/build -G Ninja "$@"
  cmake --build example/build --target custom_network --parallel "$(nproc)"
  env -i example/build/custom_network | tee example.log
  grep -E 'right: (8|9)[0-9]{2} of 1000' example.log
}

case $2 in
  install)
    cmake --install "$build" --prefix installed
    mv installed moved
    trains_on_its_own "$scratch/moved"
    exports_only_the_public_names "$scratch/moved"
    example_works -DCMAKE_PREFIX_PATH="$scratch/moved"
    ;;
  package)
    cmake --build "$build" --target residua_package_contents
    archive=$("$source_folder/scripts/package.sh" "$build")
    (($(stat --format %s "$archive") < 35000000))
    mkdir unpacked
    tar -xf "$archive" -C unpacked --strip-components 1
    trains_on_its_own "$scratch/unpacked"
    # With every GPU hidden, the GPU script must fail each step, go on, and say why in its log.
    if CUDA_VISIBLE_DEVICES="" PYTHON=false unpacked/share/residua/benchmarks/gpu-check results verify peak; then
      exit 1
    fi
    grep -F 'error: --device cuda' results/gpu-check.log >/dev/null
    grep -E '^PyTorch compile.*FAILED' results/summary.txt
    cudnn=$(sed -n 's/^CUDNN_LIBRARY:[A-Z]*=//p' "$build/CMakeCache.txt")
    if [[ -n $cudnn ]]; then
      RESIDUA_PACKAGE=$scratch/unpacked RESIDUA_CUDNN_FOLDER=$(dirname "$cudnn") PYTHONDONTWRITEBYTECODE=1 \
        pytest -p no:cacheprovider -rs -q "$source_folder/tests/install"
    fi
    ;;
  fetch)
    if type -P ccache >/dev/null; then
      export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$scratch CCACHE_NOHASHDIR=1 \
        CCACHE_SLOPPINESS=pch_defines,time_macros
    fi
    example_works -DRESIDUA_GIT_URL="file://$source_folder" \
      -DRESIDUA_GIT_TAG="$(git -C "$source_folder" rev-parse HEAD)"
    ;;
esac
