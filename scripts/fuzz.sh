#!/usr/bin/env bash
# fuzz.sh SECONDS [READER...]: runs libFuzzer on each of our readers in tests/fuzz/readers.cpp, under
# AddressSanitizer and UndefinedBehaviorSanitizer. Findings are left in build/fuzz/.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
seconds=${1:?give the seconds for each reader}
shift
conda_environment build
conda_environment fuzz
use_toolchain

folder=$root/build/fuzz
triple="$(uname -m)-conda-linux-gnu"
flags="--gcc-toolchain=$deps/build --target=$triple --sysroot=$deps/build/$triple/sysroot"
cmake -S "$root" -B "$folder" -G Ninja --log-level WARNING -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_CXX_COMPILER="$deps/fuzz/bin/clang++" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -g1" \
  -DCMAKE_CXX_FLAGS="$flags -w -fsanitize=fuzzer-no-link" -DRESIDUA_SANITIZE=ON \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$deps/fuzz/lib,-rpath,$deps/fuzz/lib" \
  -DRESIDUA_BUILD_TESTS=ON -DCMAKE_PREFIX_PATH="$deps/build;$deps/fuzz"
ninja -C "$folder" --quiet residua_fuzz

readers=("$@")
((${#readers[@]})) || mapfile -t readers < <("$folder/bin/residua_fuzz")
((${#readers[@]})) || die "$folder/bin/residua_fuzz listed no readers, so nothing was fuzzed."
for reader in "${readers[@]}"; do
  mkdir -p "$folder/corpus/$reader"
  RESIDUA_FUZZ=$reader RESIDUA_FUZZ_SEEDS=$folder/corpus/$reader "$folder/bin/residua_fuzz" \
    -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 -max_len=40000 \
    -artifact_prefix="$folder/$reader-" "$folder/corpus/$reader" 2>"$folder/$reader.log" ||
    die "$reader: see $folder/$reader.log"
  echo "$reader: $(tail -n 1 "$folder/$reader.log")"
done
