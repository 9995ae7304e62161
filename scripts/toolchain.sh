# shellcheck shell=bash
# Finds or installs the compiler and libraries. Source this with $root set to the repository.
#
# The choice between conda and apt is made once and kept in .deps/, so that a compute node with
# another PATH neither installs nor rebuilds anything.

deps="${root:?}/.deps"

say() { printf 'run: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

find_conda() {
  local client
  for client in micromamba mamba conda; do
    type -P "$client" && return
  done
  # A client set up by its installer is a shell function, which scripts do not inherit.
  for client in "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    [[ -x $client ]] && echo "$client" && return
  done
  return 1
}

# conda_environment NAME: makes .deps/NAME hold the packages in scripts/conda-NAME.txt.
conda_environment() {
  local list="$root/scripts/conda-$1.txt" prefix="$deps/$1" client packages action=create
  [[ -f $prefix/packages.txt && $(<"$prefix/packages.txt") == "$(<"$list")" ]] && return
  client=$(find_conda) || die "micromamba, mamba or conda is needed to install $list."
  mapfile -t packages <"$list"
  [[ $(uname -m) == aarch64 ]] && packages=("${packages[@]/_linux-64/_linux-aarch64}")
  # Without its list, an environment was cut short and cannot be trusted.
  if [[ -f $prefix/packages.txt ]]; then action=install; else rm -rf "$prefix"; fi
  say "installing the $1 tools from conda-forge into $prefix"
  "$client" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 </dev/null ||
    die "the installation failed. It needs the network once: run ./run build on a login node."
  cp "$list" "$prefix/packages.txt"
}

# apt_packages NAME: installs what is missing of scripts/apt-NAME.txt.
apt_packages() {
  local package missing=() as_root=() answer
  while read -r package; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done <"$root/scripts/apt-$1.txt"
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    say "these packages are missing: ${missing[*]}"
    if [[ -t 0 ]] && type -P sudo >/dev/null; then
      read -r -p "run: install them with sudo apt-get? [y/N] " answer
    fi
    [[ ${answer:-} == [yY]* ]] || no_installer "Have them installed, or do without root:"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --yes --no-install-recommends "${missing[@]}"; } >&2 </dev/null ||
    no_installer "apt could not install them (Debian 12 has them all). Use conda-forge instead:"
}

no_installer() {
  say "$1 install micromamba with the line below, open a new shell and run this again."
  # shellcheck disable=SC2016  # For the user's shell to expand.
  echo '  "${SHELL}" <(curl -L micro.mamba.pm/install.sh)' >&2
  exit 1
}

install_toolchain() {
  local kind
  if [[ -f $deps/toolchain ]]; then
    kind=$(<"$deps/toolchain")
  elif find_conda >/dev/null; then
    kind=conda
  elif type -P apt-get >/dev/null; then
    kind=apt
  else
    no_installer "found neither conda nor apt. To get the compiler and libraries without root,"
  fi
  if [[ $kind == conda ]]; then conda_environment build; else apt_packages build; fi
  [[ -f $deps/toolchain ]] || echo "$kind" >"$deps/toolchain"
}

# Puts the installed toolchain in this shell's environment.
use_toolchain() {
  [[ $(<"$deps/toolchain") == conda ]] || return 0
  local prefix="$deps/build"
  # What a cluster's modules have set belongs to another compiler.
  unset CXXFLAGS CPPFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH
  export PATH="$prefix/bin:$PATH" CMAKE_PREFIX_PATH="$prefix" LDFLAGS=""
  CXX="$prefix/bin/$(uname -m)-conda-linux-gnu-g++"
  export CXX
}
