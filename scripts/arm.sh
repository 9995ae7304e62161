#!/usr/bin/env bash
# Cross-builds for 64-bit Arm against Debian's arm64 packages, and checks the build under qemu-user.
#
#   scripts/arm.sh [build|verify|train|tests|all-tests]...   those steps, or with none, the first four
#
# CTEST_OPTIONS goes to ctest. It needs Debian 12 on x86-64.
# Emulation shows that the results are right, and nothing about speed.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"
sysroot="$deps/arm64"
folder="$root/build/arm"
read -ra ctest_options <<<"${CTEST_OPTIONS:-}"
export QEMU_LD_PREFIX=$sysroot QEMU_CPU=neoverse-n1 OMP_WAIT_POLICY=passive

# Unpacks the libraries with an apt state of their own, so that the machine gains no second architecture.
unpack_libraries() {
  local libraries state="$sysroot/apt" archive link
  mapfile -t libraries < <(grep -E -- '-dev$' "$root/scripts/apt-build.txt")
  [[ $(cat "$sysroot/packages.txt" 2>/dev/null) != "${libraries[*]}" ]] || return 0
  say "unpacking Debian's arm64 libraries into $sysroot"
  rm -rf "$sysroot"
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  # A source that the machine has added for itself may have no arm64 packages.
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --download-only --no-install-recommends libstdc++-12-dev "${libraries[@]}"
  for archive in "$state"/archives/*.deb; do dpkg --extract "$archive" "$sysroot"; done
  rm -r "$state"
  find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
  done
  echo "${libraries[*]}" >"$sysroot/packages.txt"
}

step_build() {
  apt_packages arm
  unpack_libraries
  PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR="$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig" \
    quietly cmake -S "$root" -B "$folder" --preset release -DRESIDUA_BUILD_TESTS=ON -DRESIDUA_WARNINGS_AS_ERRORS=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$sysroot" \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 -DCMAKE_CUDA_COMPILER=NOTFOUND \
    -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
  CCACHE_SLOPPINESS=pch_defines,time_macros ninja -C "$folder" -k 0 -j "$(build_jobs)" all residua_tests
}

step_verify() { qemu-aarch64 "$folder/bin/residua" verify; }

# Guessing gets a tenth of the sample's classes right.
step_train() {
  local run
  run=$(mktemp -d "$folder/run.XXXXXX")
  qemu-aarch64 "$folder/bin/residua" train --image-size 8 --batch-size 16 --steps 60 --lr 0.02 --val-images 200 \
    --augment none --out "$run" --json "$run/result.json"
  grep -E '"val_top1": 0\.[3-9]' "$run/result.json"
}

# The tests start Arm programs themselves. A user namespace has its own binfmt_misc from Linux 6.7 on,
# so that the kernel hands them to qemu with no change to the machine.
run_emulated_tests() {
  local elf_for_arm='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  # shellcheck disable=SC2016  # For the inner shell to expand.
  RC_PARAMS=seed=1 unshare --user --map-root-user --mount bash -c '
    mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc &&
      echo "$0" >/proc/sys/fs/binfmt_misc/register && exec "$@"' \
    ":arm:M::$elf_for_arm:$mask:$(type -P qemu-aarch64):" \
    ctest --test-dir "$folder" --output-on-failure --no-tests=error --parallel "$(build_jobs)" \
    --label-exclude . --exclude-regex "_NOT_BUILT$1" --timeout 36000 "${ctest_options[@]}"
}

step_tests() { run_emulated_tests "|$(grep -v '^#' "$root/scripts/slow-under-emulation.txt" | paste -sd '|')"; }

step_all-tests() { run_emulated_tests ""; }

(($#)) || set -- build verify train tests
for step in "$@"; do
  declare -F "step_$step" >/dev/null || die "usage: scripts/arm.sh [build|verify|train|tests|all-tests]..."
done
for step in "$@"; do
  printf '\n== %s (at %d s)\n' "$step" "$SECONDS"
  "step_$step"
done
