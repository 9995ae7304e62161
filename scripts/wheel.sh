#!/usr/bin/env bash
# Packs what ./run has built as a wheel for any Linux machine, and prints its path.
#
# PYTHON names the interpreter to build for. RESIDUA_WHEEL_CUDA lists the versions of CUDA for which
# a module is built for every chip; with none, the wheel has the build's own module, if any.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

python=$(type -P "${PYTHON:-python3}") || die "found no ${PYTHON:-python3}. Name a Python in PYTHON."
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
  die "$python is older than Python 3.10. Name a newer one in PYTHON."

# Debian's libraries need its own glibc, and there is no CUDA to be had from conda.
platform=auto majors=""
if [[ $(<"$deps/toolchain") == conda ]]; then platform="manylinux_2_28_$(uname -m)" majors="12 13"; fi

# cuda_module MAJOR: builds that module from conda-forge's toolkit, and prints its path.
cuda_module() (
  local folder="$root/build/cuda$1" toolkit
  conda_environment "cuda$1"
  mapfile -t toolkit < <(conda_toolkit "$1")
  use_toolchain
  say "building the module for CUDA $1"
  quietly cmake -S "$root" -B "$folder" --preset release -DRESIDUA_CUDA=ON \
    "-DRESIDUA_CUDA_MODULE_FOR=$root/build/lib/libresidua-internal.so" \
    "-DCMAKE_CUDA_COMPILER=${toolkit[0]}" "-DCUDNN_INCLUDE_DIR=${toolkit[1]}" "-DCUDNN_LIBRARY=${toolkit[2]}"
  quietly ninja -C "$folder" -j "$(build_jobs)" residua_cuda
  echo "$folder/lib/residua/libresidua-cuda$1.so"
)

modules=""
for major in ${RESIDUA_WHEEL_CUDA-$majors}; do
  [[ $major == 1[23] ]] || die "RESIDUA_WHEEL_CUDA=$RESIDUA_WHEEL_CUDA: expected 12, 13, both or nothing."
  modules+="${modules:+:}$(cuda_module "$major")"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
say "packing the wheel"
quietly "$python" -m venv "$scratch/tools"
export PATH="$scratch/tools/bin:$PATH"
quietly pip install auditwheel patchelf
RESIDUA_EXTRA_MODULES=$modules quietly pip wheel --no-deps --wheel-dir "$scratch/plain" "$root"
# All libraries are inside already, so this only checks the wheel and gives it its tag.
quietly auditwheel repair --plat "$platform" --wheel-dir "$scratch/tagged" "$scratch"/plain/*.whl
wheel=$(basename "$scratch"/tagged/*.whl)
mv "$scratch/tagged/$wheel" "$root/build"
echo "$root/build/$wheel"
