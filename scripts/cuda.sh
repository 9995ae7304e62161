# shellcheck shell=bash
# Decides whether and how to build the CUDA module. toolchain.sh must be sourced first.
#
# A toolkit, once chosen, is kept in .deps/cuda, so that login and compute nodes share one build.

# Prints the oldest visible GPU's chip, such as 90, or nothing if there is no GPU.
visible_chip() {
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    tr -d . | grep -E '^[0-9]+$' | sort -n | head -n 1 || true
}

# CUDA 13 needs a Turing chip and driver 580.
cuda_major_for_this_machine() {
  local chip driver
  chip=$(visible_chip)
  [[ -n $chip ]] || { echo 13 && return; }
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | head -n 1)
  if ((chip < 75 || ${driver%%.*} < 580)); then echo 12; else echo 13; fi
}

# suits_this_machine NVCC CUDNN_HEADERS: fails for a toolkit that is too new for the GPU in sight or
# its driver. cuDNN dropped the chips before Turing in 9.11.
suits_this_machine() {
  local chip minor
  chip=$(visible_chip)
  [[ -n $chip ]] || return 0
  [[ $(cuda_major_for_this_machine) == 13 || $("$1" --version) == *"release 12."* ]] || return 1
  minor=$(awk '$1 == "#define" && $2 == "CUDNN_MINOR" { print $3 }' "$2/cudnn_version.h")
  ((chip >= 75 || minor < 11))
}

# preprocesses NVCC [OPTION...]: succeeds if NVCC can preprocess an empty file with our host compiler.
preprocesses() {
  "$@" -ccbin "${CXX:-g++}" -std=c++20 -E -x cu /dev/null >/dev/null 2>&1
}

# Prints "NVCC CUDNN_HEADERS CUDNN_LIBRARY", one a line, for an installed CUDA 12 or 13 with cuDNN 9.
installed_toolkit() {
  local nvcc home folder header="" library=""
  nvcc=$(PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" type -P nvcc) || return 1
  [[ $("$nvcc" --version) =~ release\ 1[23]\. ]] || return 1
  # Debian 12's CMake, fmt and GCC cannot build the module with CUDA 13.
  [[ $(<"${deps:?}/toolchain") == apt && $("$nvcc" --version) == *"release 13."* ]] && return 1
  home=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
  for folder in /usr/include{,/"$(uname -m)-linux-gnu"} "$home/include" "${CUDNN_ROOT:-$home}/include"; do
    [[ -f $folder/cudnn_graph.h ]] && header=$folder
  done
  for folder in /usr/lib{64,/"$(uname -m)-linux-gnu"} "$home"/lib{,64} "${CUDNN_ROOT:-$home}"/lib{,64}; do
    [[ -f $folder/libcudnn.so.9 ]] && library=$folder/libcudnn.so.9
  done
  [[ -n $header && -n $library ]] || return 1
  suits_this_machine "$nvcc" "$header" ||
    { say "passing over $nvcc: it or its cuDNN is too new for this GPU or its driver" && return 1; }
  # An older nvcc refuses a newer host compiler.
  preprocesses "$nvcc" || return 1
  preprocesses "$nvcc" -include cusolverDn.h ||
    { say "passing over $nvcc: its toolkit lacks the headers of cuSOLVER or cuBLAS" && return 1; }
  printf '%s\n' "$nvcc" "$header" "$library"
}

conda_toolkit() {
  conda_environment "cuda$1"
  printf '%s\n' "${deps:?}/cuda$1"/{bin/nvcc,include,lib/libcudnn.so.9}
}

find_toolkit() {
  local wanted=${with_cuda:-}
  case $wanted in
    12 | 13) conda_toolkit "$wanted" ;;
    any) installed_toolkit || conda_toolkit "$(cuda_major_for_this_machine)" ;;
    "")
      installed_toolkit && return
      [[ -n $(visible_chip) ]] || return 0
      if [[ $(<"$deps/toolchain") == apt ]]; then
        say "going on without the CUDA module. For that, install micromamba and delete $deps."
        return 0
      fi
      find_conda >/dev/null || return 0
      # A compute node is often offline, and must still be able to run on its CPU.
      (conda_toolkit "$(cuda_major_for_this_machine)") || say "going on without the CUDA module"
      ;;
    *) die "--with-cuda=$wanted: expected 12 or 13." ;;
  esac
}

# Sets cuda_options to the arguments that CMake needs for the chosen toolkit.
choose_cuda() {
  local toolkit chosen
  if [[ ! -s $deps/cuda || ${with_cuda:-any} != any ]]; then
    toolkit=$(find_toolkit) || exit 1
    [[ -z $toolkit ]] || printf '%s\n' "$toolkit" "$(visible_chip)" >"$deps/cuda"
  fi
  cuda_options=()
  [[ -s $deps/cuda ]] || return 0
  mapfile -t chosen <"$deps/cuda"
  # A newer checkout may need more packages in a toolkit that an older one installed.
  [[ ${chosen[0]} != "$deps"/cuda1[23]/bin/nvcc ]] || conda_environment "$(basename "${chosen[0]%/bin/nvcc}")"
  # A toolkit that was put together from wheels may lack nvJPEG's header.
  if [[ -n ${with_cuda:-} ]] && find_conda >/dev/null && ! preprocesses "${chosen[0]}" -include nvjpeg.h; then
    conda_environment nvjpeg
  fi
  local chip=${RESIDUA_CUDA_ARCHITECTURE:-${chosen[3]}}
  # A chip that is newer than the toolkit runs the default's PTX.
  [[ -z $chip || $("${chosen[0]}" --list-gpu-arch) == *"compute_$chip"* ]] || chip=""
  cuda_options=(-DRESIDUA_CUDA=ON "-DCMAKE_CUDA_COMPILER=${chosen[0]}"
    "-DCUDNN_INCLUDE_DIR=${chosen[1]}" "-DCUDNN_LIBRARY=${chosen[2]}"
    "-DRESIDUA_CUDA_ARCHITECTURE=$chip" -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache)
  [[ ! -f $deps/nvjpeg/packages.txt ]] ||
    cuda_options+=("-DNVJPEG_INCLUDE_DIR=$deps/nvjpeg/targets/$(uname -m | sed s/aarch64/sbsa/)-linux/include")
}
