#!/usr/bin/env bash
# Gets the programs that are missing: with apt if that needs no password, else LLVM from
# conda-forge into .llvm/, else it prints the command to run. Run setup_python.sh first.
#   tools/setup_system.sh demo    any LLVM that can run a policy
#   tools/setup_system.sh test    LLVM 19 and 22, and the tools that the tests drive
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

# A Debian package, and the program or folder that shows it is there.
TEST_TOOLS=(
  bear:bear ccache:ccache cmake:cmake g++:g++ meson:meson ninja-build:ninja
  picolibc-arm-none-eabi:/usr/lib/picolibc/arm-none-eabi qemu-system-arm:qemu-system-arm
)

has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo -n "$@"; fi
}

apt_is_fresh=false
apt_install() {
  has apt-get && as_root true 2>/dev/null || return 1
  # One unreachable source fails the update, though the others may have the packages.
  $apt_is_fresh || as_root apt-get update -qq || true
  apt_is_fresh=true
  apt-get install --simulate "$@" >/dev/null 2>&1 || return 1
  echo "Installing $* with apt"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

apt_llvm() { apt_install "clang-$1" "lld-$1" "llvm-$1"; }

conda_llvm() {
  local major=$1 prefix=$PWD/.llvm/$1 conda tool
  if [[ ! -x $prefix/bin/clang ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing LLVM $major from conda-forge into .llvm/$major"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "clangxx=$major" "lld=$major" "llvm-tools=$major" || return 1
  fi
  # Under Debian's names, so that activating .venv is all it takes to find them.
  for tool in clang clang++ ld.lld llvm-size llvm-ar llvm-ranlib; do
    ln -sf "$prefix/bin/$tool" ".venv/bin/$tool-$major"
  done
}

has_llvm() {
  local clang
  clang=$(command -v "clang-$1") || return 1
  for tool in ld.lld llvm-size; do
    [[ -x $(dirname "$(realpath "$clang")")/$tool ]] || return 1
  done
}

ask_for() {
  echo "Some programs are missing, and cannot be installed from here. Run:" >&2
  echo "  sudo apt-get install $*" >&2
  echo "Where apt lacks them, install micromamba and run make again to get LLVM." >&2
}

for_demo() {
  compiler-rl doctor >/dev/null 2>&1 && return
  if ! { apt_llvm 22 || apt_llvm 19 || conda_llvm 22; }; then
    ask_for clang-22 lld-22 llvm-22
    exit 1
  fi
  compiler-rl doctor
}

for_tests() {
  local llvm=() tools=() major entry
  for major in 19 22; do
    has_llvm $major || apt_llvm $major || conda_llvm $major ||
      llvm+=("clang-$major" "lld-$major" "llvm-$major")
  done
  for entry in "${TEST_TOOLS[@]}"; do
    has "${entry#*:}" || [[ -d ${entry#*:} ]] || tools+=("${entry%%:*}")
  done
  if ((${#tools[@]})) && apt_install "${tools[@]}"; then tools=(); fi
  if ((${#llvm[@]} + ${#tools[@]})); then ask_for "${llvm[@]}" "${tools[@]}"; fi
  # Without LLVM hardly a test runs. Without another tool, only the tests that drive it fail.
  ((${#llvm[@]} == 0))
}

case "${1:-}" in
  demo) for_demo ;;
  test) for_tests ;;
  *) echo "Usage: $0 demo|test" >&2; exit 2 ;;
esac
