# shellcheck shell=bash
# Builds with the toolchain of toolchain.sh, which must be sourced first.

# shellcheck source=scripts/cuda.sh
source "${root:?}/scripts/cuda.sh"

# Waits until no other ./run is building. Some cluster file systems have no locks; there we go on.
lock_build() {
  exec 9>>"${deps:?}/lock"
  flock --nonblock --conflict-exit-code 99 9 2>/dev/null || {
    (($? == 99)) || return 0
    say "waiting for another build"
    flock 9
  }
}

# A compiler takes up to a GiB, and a login node has many cores but is shared.
build_jobs() {
  local cores gibibytes
  cores=$(env -u OMP_NUM_THREADS nproc)
  gibibytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
  ((cores > 16)) && cores=16
  ((cores > gibibytes)) && cores=$gibibytes
  echo $((cores > 0 ? cores : 1))
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  echo "$output" >&2
  die "this failed: $*"
}

# build PRESET TARGET...: installs, configures and compiles as far as needed. It prints only to
# standard error, and nothing when all is up to date.
build() (
  local preset=$1 folder="${root:?}/build"
  shift
  [[ $preset == release ]] || folder+="/$preset"
  # A read-only checkout can still run what was built before.
  [[ ! -w $root && -x $folder/bin/residua ]] && return
  mkdir -p "$deps"
  lock_build
  install_toolchain
  use_toolchain
  export CCACHE_BASEDIR="$root" CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros

  local options=(--preset "$preset" -DRESIDUA_BUILD_TESTS=ON -DRESIDUA_BUNDLE_LIBRARIES=ON
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  [[ -z ${CI:-} ]] || options+=(-DRESIDUA_WARNINGS_AS_ERRORS=ON)
  [[ $preset != release ]] || choose_cuda
  options+=(${cuda_options[@]+"${cuda_options[@]}"})
  local wanted
  wanted="$root $(<"$deps/toolchain") ${cuda_options[*]:-}"
  if [[ ! -f $folder/build.ninja || $(cat "$folder/configured-for" 2>/dev/null) != "$wanted" ]]; then
    rm -f "$folder/CMakeCache.txt" "$folder"/lib/residua/libresidua-cuda*.so
    quietly cmake -S "$root" "${options[@]}"
    echo "$wanted" >"$folder/configured-for"
  fi

  local command=(ninja -C "$folder" -j "$(build_jobs)" "$@")
  if [[ -t 2 && ! -x $folder/bin/residua ]]; then
    "${command[@]}" >&2
  else
    [[ -x $folder/bin/residua ]] || say "building; the first time takes a few minutes"
    quietly "${command[@]}"
  fi
)
