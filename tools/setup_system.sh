#!/usr/bin/env bash
# Gets the programs that are missing: with apt if that needs no password, else LLVM from
# conda-forge into .llvm/, else it prints the command to run. Run setup_python.sh first.
#   tools/setup_system.sh demo    any LLVM that can run a policy, with its headers if they can be had
#   tools/setup_system.sh test    LLVM 19 and 22, and the tools that the tests drive
#   tools/setup_system.sh lint    LLVM 22 with clang-format and clang-tidy
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

# A Debian package, and the program or folder that shows it is there.
TEST_TOOLS=(
  bear:bear ccache:ccache cmake:cmake g++:g++ meson:meson ninja-build:ninja
  gcc-arm-none-eabi:arm-none-eabi-gcc gcc-riscv64-unknown-elf:riscv64-unknown-elf-gcc
  libnewlib-arm-none-eabi:/usr/lib/arm-none-eabi/newlib
  picolibc-arm-none-eabi:/usr/lib/picolibc/arm-none-eabi
  picolibc-riscv64-unknown-elf:/usr/lib/picolibc/riscv64-unknown-elf
  qemu-system-arm:qemu-system-arm qemu-system-misc:qemu-system-riscv32
  sccache:sccache valgrind:valgrind libclang-rt-22-dev:/usr/lib/llvm-22/lib/clang/22/lib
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

# The plugin is compiled against the headers in llvm-N-dev.
llvm_packages() { echo "clang-$1" "lld-$1" "llvm-$1" "llvm-$1-dev"; }

apt_llvm() {
  local packages
  read -ra packages < <(llvm_packages "$1")
  apt_install "${packages[@]}"
}

# Takes a major version, and the packages to add to .llvm/MAJOR.
conda_install() {
  local major=$1 prefix=$PWD/.llvm/$1 conda action=create tool
  shift
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  [[ ! -d $prefix/conda-meta ]] || action=install
  echo "Installing $* from conda-forge into .llvm/$major"
  "$conda" $action --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${@/%/=$major}" || return 1
  # Under Debian's names, so that activating .venv is all it takes to find them.
  for tool in clang clang++ ld.lld llvm-size llvm-ar llvm-ranlib clang-format clang-tidy; do
    [[ ! -x $prefix/bin/$tool ]] || ln -sf "$prefix/bin/$tool" ".venv/bin/$tool-$major"
  done
}

conda_llvm() { conda_install "$1" clangxx lld llvm-tools llvmdev; }

has_llvm() {
  local clang bin
  clang=$(command -v "clang-$1") || return 1
  bin=$(dirname "$(realpath "$clang")")
  [[ -x $bin/ld.lld && -x $bin/llvm-size && -f $bin/../include/llvm/Config/llvm-config.h ]]
}

get_llvm() { has_llvm "$1" || apt_llvm "$1" || conda_llvm "$1"; }

ask_for() {
  echo "Some programs are missing, and cannot be installed from here. Run:" >&2
  echo "  sudo apt-get install $*" >&2
  echo "Where apt lacks them, install micromamba and run make again to get LLVM." >&2
}

for_demo() {
  local report headers
  if report=$(compiler-rl doctor 2>/dev/null); then
    # The demo also runs without the headers, only more slowly.
    if headers=$(grep -om1 'llvm-[0-9]*-dev' <<<"$report"); then apt_install "$headers" || true; fi
    return
  fi
  if ! { apt_llvm 22 || apt_llvm 19 || conda_llvm 22; }; then
    ask_for "$(llvm_packages 22)"
    exit 1
  fi
  compiler-rl doctor
}

for_tests() {
  local llvm=() tools=() major entry
  for major in 19 22; do
    get_llvm $major || llvm+=("$(llvm_packages $major)")
  done
  for entry in "${TEST_TOOLS[@]}"; do
    has "${entry#*:}" || [[ -d ${entry#*:} ]] || tools+=("${entry%%:*}")
  done
  if ((${#tools[@]})) && apt_install "${tools[@]}"; then tools=(); fi
  if ((${#llvm[@]} + ${#tools[@]})); then ask_for "${llvm[@]}" "${tools[@]}"; fi
  # Without LLVM hardly a test runs. Without another tool, only the tests that drive it fail.
  ((${#llvm[@]} == 0))
}

for_lint() {
  local tools=(clang-format-22 clang-tidy-22)
  if get_llvm 22; then
    has "${tools[0]}" && has "${tools[1]}" && return
    apt_install "${tools[@]}" && return
    conda_install 22 clang-format clang-tools llvmdev && return
  fi
  ask_for "$(llvm_packages 22)" "${tools[@]}"
  exit 1
}

case "${1:-}" in
  demo) for_demo ;;
  test) for_tests ;;
  lint) for_lint ;;
  *) echo "Usage: $0 demo|test|lint" >&2; exit 2 ;;
esac
